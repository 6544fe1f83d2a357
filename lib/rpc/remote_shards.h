/* Fetches shards from ps://host:port/name, which `ps-shard serve` offers, over one connection for
 * each address. The client belongs to one thread at a time. */
#pragma once

#include "data/dataset.h"
#include "rpc/blocking_client.h"

/* Starts zeroed but for its first three members, which are borrowed, and must not move. */
struct ps_remote_shards {
    struct ps_blocking_client_config config; /* without an address */
    const struct ps_log *log;
    /* For an unreachable peer. With 0 a request fails at once, and so do the next for a minute. */
    double wait_ms;

    struct ps_remote_shards_peer *peers;
};

enum { PS_FETCH_TIMEOUT_MS = 30000 };

struct ps_shard_supplier ps_remote_shards_supplier(struct ps_remote_shards *remote);
void ps_remote_shards_close(struct ps_remote_shards *remote);

/* The name_hash of a FETCH_SHARD. */
uint64_t ps_shard_name_hash(const char *name);
