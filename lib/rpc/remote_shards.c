#include "rpc/remote_shards.h"

#include "base/random.h"
#include "os/clock.h"

#include <stdlib.h>

enum { UNREACHABLE_MS = 60000 };

struct ps_remote_shards_peer {
    struct ps_remote_shards_peer *next;
    struct ps_address address;
    struct ps_blocking_client client;
    double unreachable_until_ms;
};

uint64_t ps_shard_name_hash(const char *name)
{
    return ps_random_key(0, name);
}

static int split_url(const char *url, struct ps_address *address, const char **name,
                     struct ps_error *err)
{
    const char *start = url + strlen(PS_URL_START);
    size_t size = strcspn(start, "/");
    struct ps_address_parts parts;
    *address = (struct ps_address){0};
    *name = start + size + (start[size] == '/');
    memcpy(address->text, start, PS_MIN(size, sizeof address->text - 1));
    if (ps_address_split(&parts, address->text, err) < 0)
        return ps_fail_prefix(err, "%s is not ps://host:port/name", url);
    return 0;
}

static struct ps_remote_shards_peer *
find_peer(struct ps_remote_shards *remote, const struct ps_address *address, struct ps_error *err)
{
    for (struct ps_remote_shards_peer *peer = remote->peers; peer; peer = peer->next)
        if (strcmp(peer->address.text, address->text) == 0)
            return peer;
    struct ps_remote_shards_peer *peer = ps_allocate(1, sizeof *peer, err);
    if (!peer)
        return NULL;
    *peer = (struct ps_remote_shards_peer){remote->peers, *address};
    struct ps_blocking_client_config config = remote->config;
    config.address = peer->address.text;
    if (ps_blocking_client_open(&peer->client, config, err) == 0) {
        remote->peers = peer;
        return peer;
    }
    ps_blocking_client_close(&peer->client);
    free(peer);
    return NULL;
}

static int ask(const struct ps_remote_shards *remote, struct ps_remote_shards_peer *peer,
               const char *url, struct ps_message request, struct ps_input *reply,
               struct ps_error *err)
{
    struct ps_request_retry retry = {.wait_ms = remote->wait_ms,
                                     .deadline_ms = ps_clock_ms() + remote->wait_ms,
                                     .log = remote->log,
                                     .name = url};
    if (remote->wait_ms > 0)
        return ps_blocking_client_ask_retrying(&peer->client, request, retry, reply, err);
    if (ps_clock_ms() < peer->unreachable_until_ms)
        return ps_fail_transient(err, "it could not be reached a moment ago");
    if (ps_blocking_client_ask(&peer->client, request, reply, err) == 0)
        return 0;
    peer->unreachable_until_ms = ps_clock_ms() + UNREACHABLE_MS;
    return -1;
}

static int fetch(void *context, const char *url, uint64_t digest, size_t chunk,
                 struct ps_span *bytes, struct ps_error *err)
{
    struct ps_address address;
    const char *name;
    struct ps_remote_shards_peer *peer =
        split_url(url, &address, &name, err) < 0 ? NULL : find_peer(context, &address, err);
    if (!peer)
        return -1;
    struct ps_message request = {PS_MSG_FETCH_SHARD,
                                 .fetch_shard = {.name_hash = ps_shard_name_hash(name),
                                                 .shard_digest = digest,
                                                 .chunk = chunk}};
    struct ps_input reply;
    if (ask(context, peer, url, request, &reply, err) < 0 ||
        ps_reply_get_data(&reply, bytes, err) < 0)
        return ps_fail_prefix(err, "%s", url);
    return 0;
}

struct ps_shard_supplier ps_remote_shards_supplier(struct ps_remote_shards *remote)
{
    return (struct ps_shard_supplier){fetch, remote};
}

void ps_remote_shards_close(struct ps_remote_shards *remote)
{
    while (remote->peers) {
        struct ps_remote_shards_peer *peer = remote->peers;
        remote->peers = peer->next;
        ps_blocking_client_close(&peer->client);
        free(peer);
    }
}
