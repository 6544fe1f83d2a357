#include "runtime/shard_service.h"

#include "os/file.h"
#include "rpc/remote_shards.h"
#include "runtime/role_process.h"

enum { NAMES_SHOWN = 10, OPEN_MAX = 256 };

struct offer {
    const char *name, *path;
    uint64_t number;
    struct ps_dataset *data; /* NULL until it is asked for */
    bool is_named;           /* by the user, so it stays open */
};

struct supply {
    struct ps_role_process station;
    struct ps_arena arena;
    struct offer *offers;
    size_t offer_count, open_count;
    struct ps_buffer catalog;
};

static struct offer *find_offer(const struct supply *s, uint64_t number)
{
    for (size_t i = 0; i < s->offer_count; i++)
        if (s->offers[i].number == number)
            return &s->offers[i];
    return NULL;
}

static int open_offer(struct supply *s, struct offer *offer, struct ps_error *err)
{
    if (offer->data)
        return 0;
    if (!offer->is_named && s->open_count++ == OPEN_MAX) { /* each holds descriptors */
        for (struct offer *other = s->offers; other < s->offers + s->offer_count; other++) {
            if (!other->is_named) {
                ps_dataset_close(other->data);
                other->data = NULL;
            }
        }
        s->open_count = 1;
    }
    return (offer->data = ps_dataset_open(&(struct ps_texts){&offer->path, 1}, NULL, err)) ? 0 : -1;
}

static int add_offer(struct supply *s, const char *path, bool is_named, struct ps_error *err)
{
    size_t size = strlen(path);
    while (size > 1 && path[size - 1] == '/')
        size--;
    const char *trimmed = ps_arena_copy(&s->arena, path, size, err);
    if (!trimmed)
        return -1;
    const char *name = strcmp(path, "-") == 0 ? "stdin" : ps_path_base(trimmed);
    const struct offer *other = find_offer(s, ps_remote_name_number(name));
    if (other)
        return ps_fail_usage(err, "%s and %s would both be named %s", other->path, path, name);
    struct offer *offer = ps_arena_push(&s->arena, &s->offers, &s->offer_count, sizeof *offer, err);
    if (!offer)
        return -1;
    *offer = (struct offer){name, path, ps_remote_name_number(name), .is_named = is_named};
    return is_named ? open_offer(s, offer, err) : 0;
}

/* A folder's shards need not agree, unless someone asks for them as one. */
static int add_path(struct supply *s, const char *path, struct ps_error *err)
{
    struct ps_texts shards = {0};
    if (!ps_path_is_folder(path))
        return add_offer(s, path, true, err);
    int result = ps_shards_list(&shards, &s->arena, path, err);
    for (size_t i = 0; result == 0 && i < shards.count; i++)
        result = add_offer(s, shards.items[i], false, err);
    return result < 0 ? -1 : add_offer(s, path, false, err);
}

static void list_names(const struct supply *s, struct ps_error *text)
{
    for (size_t i = 0; i < PS_MIN(s->offer_count, NAMES_SHOWN); i++)
        ps_error_append(text, "%s%s", i ? ", " : "", s->offers[i].name);
    if (s->offer_count > NAMES_SHOWN)
        ps_error_append(text, " and %zu more", s->offer_count - NAMES_SHOWN);
}

static int look_up(struct supply *s, const struct ps_msg_fetch_shard *m, struct ps_span *bytes,
                   struct ps_error *err)
{
    struct offer *offer = find_offer(s, m->name_hash);
    if (!offer) {
        ps_error_set(err, PS_ERROR_FAILED, "there is no such name; there are ");
        list_names(s, err);
        return -1;
    }
    if (open_offer(s, offer, err) < 0)
        return -1;
    const struct ps_catalog *catalog = ps_dataset_catalog(offer->data);
    if (m->shard_digest == 0) {
        s->catalog.size = 0;
        ps_catalog_put(&s->catalog, catalog);
        *bytes = ps_buffer_span(&s->catalog);
        return ps_buffer_check(&s->catalog, err);
    }
    for (size_t i = 0; i < catalog->shard_count; i++)
        if (catalog->shards[i].digest == m->shard_digest &&
            m->chunk < ps_catalog_shard_chunks(catalog, i))
            return ps_dataset_read(offer->data, catalog->shards[i].first_chunk + m->chunk, bytes,
                                   err);
    return ps_fail(err, "it is no longer the data that the job was started with");
}

static void answer(struct supply *s, const struct ps_input *input)
{
    const struct ps_port *port = &s->station.wire.port;
    struct ps_span bytes;
    struct ps_error err;
    if (input->message.type != PS_MSG_FETCH_SHARD)
        ps_port_close(port, input->peer);
    else if (look_up(s, &input->message.fetch_shard, &bytes, &err) < 0)
        ps_port_send(port, input->peer, ps_refusal(err.text));
    else
        ps_port_send(port, input->peer, (struct ps_message){PS_MSG_DATA, .body = bytes});
}

static struct ps_ending run(struct supply *s)
{
    struct ps_error names = {0};
    list_names(s, &names);
    ps_log_say(s->station.log, PS_LOG_NOTE, "ps://%s/ has %s", s->station.bound.text, names.text);
    for (;;) {
        struct ps_input input;
        enum ps_tcp_port_event event = ps_tcp_port_next(&s->station.wire, &input);
        int number = event == PS_WIRE_WOKEN ? ps_role_process_stop_signal(&s->station) : 0;
        if (number)
            return (struct ps_ending){PS_ROLE_STOPPED, number};
        if (event == PS_WIRE_REFUSED)
            ps_role_process_log_refusal(&s->station, &input);
        else if (event == PS_WIRE_INPUT && input.kind == PS_INPUT_MESSAGE)
            answer(s, &input);
    }
}

struct ps_ending ps_supply(struct ps_serve_config config, const struct ps_texts *paths)
{
    struct ps_ending ending = {PS_ROLE_FAILED};
    struct supply s = {0};
    int result =
        ps_role_process_open(&s.station, config.key, config.log, config.listen, &ending.error);
    for (size_t i = 0; result == 0 && i < paths->count; i++)
        result = add_path(&s, paths->items[i], &ending.error);
    if (result == 0 && ps_role_process_begin(&s.station, config.address_file, &ending.error) == 0)
        ending = run(&s);
    ps_role_process_close(&s.station);
    for (size_t i = 0; i < s.offer_count; i++)
        ps_dataset_close(s.offers[i].data);
    ps_buffer_free(&s.catalog);
    ps_arena_free(&s.arena);
    return ending;
}
