/* The chunks of a catalog, from its files or else from a peer. It belongs to one thread. */
#pragma once

#include "base/option.h"
#include "data/catalog.h"

struct ps_dataset;

/* Gets a chunk's zstd frame from elsewhere. It holds until the next call. */
struct ps_chunk_fetcher {
    int (*fetch)(void *context, size_t chunk, struct ps_span *packed, struct ps_error *err);
    void *context;
};

/* Gets a chunk's zstd frame of the shard with that digest at a ps:// URL, or with the digest 0 the
 * URL's encoded catalog. Either holds until the next call. */
struct ps_shard_supplier {
    int (*fetch)(void *context, const char *url, uint64_t digest, size_t chunk,
                 struct ps_span *bytes, struct ps_error *err);
    void *context;
};

/* Adds the path, or if it is a folder those of its *.shard. */
PS_MUST_CHECK int ps_shards_list(struct ps_texts *all, struct ps_arena *arena, const char *path,
                                 struct ps_error *err);

/* Each path is a shard, a folder of *.shard, a pipe, which is spooled, or a URL if there is a
 * supplier. There must be records. */
PS_MUST_CHECK struct ps_dataset *ps_dataset_open(const struct ps_texts *paths,
                                                 const struct ps_shard_supplier *supplier,
                                                 struct ps_error *err);

/* From an encoded catalog. A shard is read in place if its path leads to the same file here, or
 * from its supplier if that answers. */
PS_MUST_CHECK struct ps_dataset *ps_dataset_attach(struct ps_span catalog,
                                                   struct ps_chunk_fetcher fetcher,
                                                   struct ps_shard_supplier supplier,
                                                   struct ps_error *err);

void ps_dataset_close(struct ps_dataset *dataset);

const struct ps_catalog *ps_dataset_catalog(const struct ps_dataset *dataset);

/* A chunk's zstd frame, checked. It holds until the next call. */
PS_MUST_CHECK int ps_dataset_read(struct ps_dataset *dataset, size_t chunk, struct ps_span *packed,
                                  struct ps_error *err);
