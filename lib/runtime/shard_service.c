#include "runtime/shard_service.h"

#include "os/file.h"
#include "rpc/remote_shards.h"
#include "runtime/data_service.h"

enum { NAMES_SHOWN = 10, OPEN_MAX = 256 };

/* A shard, or a folder of them, under one name. */
struct entry {
    const char *name, *path;
    uint64_t name_hash;
    struct ps_dataset *data; /* NULL until it is asked for */
    bool is_named;           /* by the user, so it stays open */
};

struct shard_service {
    struct ps_role_process process;
    struct ps_arena arena;
    struct entry *entries;
    size_t entry_count, open_count;
    struct ps_buffer catalog;
};

static struct entry *find_entry(const struct shard_service *s, uint64_t name_hash)
{
    for (size_t i = 0; i < s->entry_count; i++)
        if (s->entries[i].name_hash == name_hash)
            return &s->entries[i];
    return NULL;
}

static int open_entry(struct shard_service *s, struct entry *entry, struct ps_error *err)
{
    if (entry->data)
        return 0;
    if (!entry->is_named && s->open_count++ == OPEN_MAX) { /* each holds descriptors */
        for (struct entry *other = s->entries; other < s->entries + s->entry_count; other++) {
            if (!other->is_named) {
                ps_dataset_close(other->data);
                other->data = NULL;
            }
        }
        s->open_count = 1;
    }
    entry->data = ps_dataset_open(&(struct ps_texts){&entry->path, 1}, NULL, err);
    return entry->data ? 0 : -1;
}

static int add_entry(struct shard_service *s, const char *path, bool is_named, struct ps_error *err)
{
    size_t size = strlen(path);
    while (size > 1 && path[size - 1] == '/')
        size--;
    const char *trimmed = ps_arena_copy(&s->arena, path, size, err);
    if (!trimmed)
        return -1;
    const char *name = strcmp(path, "-") == 0 ? "stdin" : ps_path_base(trimmed);
    const struct entry *other = find_entry(s, ps_shard_name_hash(name));
    if (other)
        return ps_fail_usage(err, "%s and %s would both be named %s", other->path, path, name);
    struct entry entry = {name, path, ps_shard_name_hash(name), .is_named = is_named};
    if (PS_ARENA_APPEND(&s->arena, s->entries, s->entry_count, entry, err) < 0)
        return -1;
    return is_named ? open_entry(s, &s->entries[s->entry_count - 1], err) : 0;
}

/* A folder's shards need not agree, unless someone asks for them as one. */
static int add_path(struct shard_service *s, const char *path, struct ps_error *err)
{
    struct ps_texts shards = {0};
    if (!ps_path_is_folder(path))
        return add_entry(s, path, true, err);
    int result = ps_shards_list(&shards, &s->arena, path, err);
    for (size_t i = 0; result == 0 && i < shards.count; i++)
        result = add_entry(s, shards.items[i], false, err);
    return result < 0 ? -1 : add_entry(s, path, false, err);
}

static void list_names(const struct shard_service *s, struct ps_error *text)
{
    for (size_t i = 0; i < PS_MIN(s->entry_count, NAMES_SHOWN); i++)
        ps_error_append(text, "%s%s", i ? ", " : "", s->entries[i].name);
    if (s->entry_count > NAMES_SHOWN)
        ps_error_append(text, " and %zu more", s->entry_count - NAMES_SHOWN);
}

static int look_up(struct shard_service *s, const struct ps_msg_fetch_shard *m,
                   struct ps_span *bytes, struct ps_error *err)
{
    struct entry *entry = find_entry(s, m->name_hash);
    if (!entry) {
        ps_error_set(err, PS_ERROR_FAILED, "there is no such name; there are ");
        list_names(s, err);
        return -1;
    }
    if (open_entry(s, entry, err) < 0)
        return -1;
    const struct ps_catalog *catalog = ps_dataset_catalog(entry->data);
    if (m->shard_digest == 0) {
        s->catalog.size = 0;
        ps_catalog_put(&s->catalog, catalog);
        *bytes = ps_buffer_span(&s->catalog);
        return ps_buffer_check(&s->catalog, err);
    }
    for (size_t i = 0; i < catalog->shard_count; i++)
        if (catalog->shards[i].digest == m->shard_digest &&
            m->chunk < ps_catalog_shard_chunks(catalog, i))
            return ps_dataset_read(entry->data, catalog->shards[i].first_chunk + m->chunk, bytes,
                                   err);
    return ps_fail(err, "it is no longer the data that the job was started with");
}

static int answer(void *context, const struct ps_input *request, struct ps_message *reply,
                  struct ps_error *err)
{
    if (request->message.type != PS_MSG_FETCH_SHARD)
        return 0;
    return look_up(context, &request->message.fetch_shard, &reply->body, err) < 0 ? -1 : 1;
}

struct ps_outcome ps_shard_service_run(struct ps_server_process_config config,
                                       const struct ps_texts *paths)
{
    struct ps_outcome ending = {PS_ROLE_FAILED};
    struct shard_service s = {0};
    int result =
        ps_role_process_open(&s.process, config.key, config.log, config.listen, &ending.error);
    for (size_t i = 0; result == 0 && i < paths->count; i++)
        result = add_path(&s, paths->items[i], &ending.error);
    if (result == 0 && ps_role_process_begin(&s.process, config.address_file, &ending.error) == 0) {
        struct ps_error names = {0};
        list_names(&s, &names);
        ps_log_printf(s.process.log, PS_LOG_NOTE, "ps://%s/ has %s", s.process.bound.text,
                      names.text);
        struct ps_data_service service = {.context = &s, .answer = answer};
        for (struct ps_input input; !s.process.stop_signal;)
            if (ps_role_process_next(&s.process, &input))
                ps_data_service_step(&service, &s.process.tcp.transport, &input);
        ending = (struct ps_outcome){PS_ROLE_STOPPED, s.process.stop_signal};
    }
    ps_role_process_close(&s.process);
    for (size_t i = 0; i < s.entry_count; i++)
        ps_dataset_close(s.entries[i].data);
    ps_buffer_free(&s.catalog);
    ps_arena_free(&s.arena);
    return ending;
}
