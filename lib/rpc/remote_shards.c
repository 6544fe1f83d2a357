#include "rpc/remote_shards.h"

#include "base/random.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"

#include <poll.h>
#include <stdlib.h>

enum { RETRY_MS = 200, UNREACHABLE_MS = 60000 };

struct ps_remote_peer {
    struct ps_remote_peer *next;
    struct ps_address address;
    struct ps_blocking_client client;
    double unreachable_until_ms;
};

uint64_t ps_remote_name_number(const char *name)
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
    return ps_address_split(&parts, address->text, err) < 0
               ? ps_fail_prefix(err, "%s is not ps://host:port/name", url)
               : 0;
}

static struct ps_remote_peer *find_peer(struct ps_remote *remote, const struct ps_address *address,
                                        struct ps_error *err)
{
    struct ps_remote_peer *peer = remote->peers;
    while (peer && strcmp(peer->address.text, address->text) != 0)
        peer = peer->next;
    if (peer || !(peer = ps_allocate(1, sizeof *peer, err)))
        return peer;
    *peer = (struct ps_remote_peer){remote->peers, *address};
    struct ps_blocking_client_config config = remote->config;
    config.address = peer->address.text;
    if (ps_blocking_client_open(&peer->client, config, err) == 0)
        return remote->peers = peer;
    ps_blocking_client_close(&peer->client);
    free(peer);
    return NULL;
}

static int ask_until_answered(const struct ps_remote *remote, struct ps_remote_peer *peer,
                              const char *url, struct ps_message request, struct ps_input *reply,
                              struct ps_error *err)
{
    double deadline_ms = ps_clock_ms() + remote->wait_ms;
    if (ps_clock_ms() < peer->unreachable_until_ms)
        return ps_fail_transient(err, "it could not be reached a moment ago");
    for (bool is_first = true; ps_blocking_client_ask(&peer->client, request, reply, err) < 0;
         is_first = false) {
        if (remote->wait_ms == 0)
            peer->unreachable_until_ms = ps_clock_ms() + UNREACHABLE_MS;
        if (err->kind != PS_ERROR_PASSING || *peer->client.config.is_cancelled ||
            remote->wait_ms == 0)
            return -1;
        if (ps_clock_ms() >= deadline_ms)
            return ps_fail_timeout(err, remote->wait_ms, "%s", err->text);
        if (is_first)
            ps_log_printf(remote->log, PS_LOG_NOTE, "%s: %s; trying again", url, err->text);
        poll(NULL, 0, RETRY_MS);
    }
    return 0;
}

static int fetch(void *context, const char *url, uint64_t digest, size_t chunk,
                 struct ps_span *bytes, struct ps_error *err)
{
    struct ps_address address;
    const char *name;
    struct ps_remote_peer *peer =
        split_url(url, &address, &name, err) < 0 ? NULL : find_peer(context, &address, err);
    if (!peer)
        return -1;
    struct ps_message request = {PS_MSG_FETCH_SHARD,
                                 .fetch_shard = {.name_hash = ps_remote_name_number(name),
                                                 .shard_digest = digest,
                                                 .chunk = chunk}};
    struct ps_input reply;
    if (ask_until_answered(context, peer, url, request, &reply, err) < 0 ||
        ps_reply_get_data(&reply, bytes, err) < 0)
        return ps_fail_prefix(err, "%s", url);
    return 0;
}

struct ps_shard_supplier ps_remote_supplier(struct ps_remote *remote)
{
    return (struct ps_shard_supplier){fetch, remote};
}

void ps_remote_close(struct ps_remote *remote)
{
    while (remote->peers) {
        struct ps_remote_peer *peer = remote->peers;
        remote->peers = peer->next;
        ps_blocking_client_close(&peer->client);
        free(peer);
    }
}
