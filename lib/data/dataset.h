/* A data set: random access to the chunks of several shards.
 *
 * A chunk comes from a local file where there is one, and otherwise over the network, so workers
 * need no shared disk. A data set belongs to one thread. */
#pragma once

#include "base/option.h"
#include "data/shard_catalog.h"

struct ps_dataset;

/* Fetches a packed chunk from the peer that sent the catalog. The bytes are valid until the
 * next call. */
struct ps_chunk_fetcher {
    int (*fetch)(void *context, size_t chunk, struct ps_span *packed, struct ps_error *err);
    void *context;
};

/* Fetches from a ps:// URL: a packed chunk of the shard with that digest, or with the digest
 * 0 the URL's encoded catalog. The bytes are valid until the next call. */
struct ps_shard_supplier {
    int (*fetch)(void *context, const char *url, uint64_t digest, size_t chunk,
                 struct ps_span *bytes, struct ps_error *err);
    void *context;
};

/* Adds the path to the list, or if it is a folder the paths of its *.shard files. */
PS_MUST_CHECK int ps_shards_list(struct ps_texts *all, struct ps_arena *arena, const char *path,
                                 struct ps_error *err);

/* Each path is a shard, a folder of *.shard, a pipe, which is copied to a temporary file, or a URL
 * if there is a supplier. There must be records. The shards may differ in their fields, as far as
 * ps_schema_merge allows. */
PS_MUST_CHECK struct ps_dataset *ps_dataset_open(const struct ps_texts *paths,
                                                 const struct ps_shard_supplier *supplier,
                                                 struct ps_error *err);

/* Opens the data set of a peer's encoded catalog. A shard is read in place if its path leads to the
 * same file here, from the supplier if it has a URL that answers, and otherwise from the fetcher.
 */
PS_MUST_CHECK struct ps_dataset *ps_dataset_attach(struct ps_span catalog,
                                                   struct ps_chunk_fetcher fetcher,
                                                   struct ps_shard_supplier supplier,
                                                   struct ps_error *err);

/* For another thread: a data set whose chunks all come from the fetcher. The catalog is borrowed.
 */
PS_MUST_CHECK struct ps_dataset *ps_dataset_proxy(const struct ps_catalog *catalog,
                                                  struct ps_chunk_fetcher fetcher,
                                                  struct ps_error *err);

void ps_dataset_close(struct ps_dataset *dataset);

const struct ps_catalog *ps_dataset_catalog(const struct ps_dataset *dataset);

/* Gives a packed chunk, verified. The bytes are valid until the next call. */
PS_MUST_CHECK int ps_dataset_read(struct ps_dataset *dataset, size_t chunk, struct ps_span *packed,
                                  struct ps_error *err);
