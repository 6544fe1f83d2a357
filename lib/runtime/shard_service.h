/* `ps-shard serve`: serves shards at ps://host:port/name to peers that hold the key. The client is
 * rpc/remote_shards.h. Everything runs on the calling thread. */
#pragma once

#include "runtime/server/server_process.h"

/* Serves each path under its last component, and likewise each *.shard in a folder, until a signal
 * stops it. */
struct ps_outcome ps_shard_service_run(struct ps_server_process_config config,
                                       const struct ps_texts *paths);
