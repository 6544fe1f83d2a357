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

/* Each path is a shard, a folder of *.shard, or a pipe, which is spooled. There must be records. */
PS_MUST_CHECK struct ps_dataset *ps_dataset_open(const struct ps_texts *paths,
                                                 struct ps_error *err);

/* From an encoded catalog. A shard is read in place if its path leads to the same file here. */
PS_MUST_CHECK struct ps_dataset *
ps_dataset_attach(struct ps_span catalog, struct ps_chunk_fetcher fetcher, struct ps_error *err);

void ps_dataset_close(struct ps_dataset *dataset);

const struct ps_catalog *ps_dataset_catalog(const struct ps_dataset *dataset);

/* A chunk's zstd frame, checked. It holds until the next call. */
PS_MUST_CHECK int ps_dataset_read(struct ps_dataset *dataset, size_t chunk, struct ps_span *packed,
                                  struct ps_error *err);
