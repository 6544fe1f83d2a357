/* Offers shards to the holders of a key, as rpc/remote_shards.h asks for them. */
#pragma once

#include "runtime/server/serve.h"

/* Each path is offered under its last part, and so is each *.shard in a folder. It runs until a
 * signal stops it. */
struct ps_ending ps_supply(struct ps_serve_config config, const struct ps_texts *paths);
