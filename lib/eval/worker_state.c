#include "eval/worker_state.h"

#include <math.h>
#include <stdlib.h>

struct ps_desk {
    struct ps_device device;
    struct ps_blocking_client client;
    struct ps_remote remote;
    struct ps_watchdog *watchdog;
    double task_timeout_ms;

    struct ps_arena arena;
    struct ps_span welcome;
    struct ps_brief brief;
    struct ps_dataset *data;
    uint64_t digest;

    struct ps_arena entrant_arena;
    struct ps_span assignment;
    struct ps_entrant entrant;
    struct ps_evaluator *scorer;
};

void ps_welcome_put(struct ps_buffer *buffer, double lease_ms, double task_timeout_ms,
                    const struct ps_brief *brief, const struct ps_catalog *catalog)
{
    ps_put_f64(buffer, lease_ms);
    ps_put_f64(buffer, task_timeout_ms);
    ps_brief_put(buffer, brief);
    ps_catalog_put(buffer, catalog);
}

static double get_lease_ms(struct ps_cursor *cursor)
{
    double lease_ms = ps_get_f64(cursor);
    return ps_cursor_require(cursor, lease_ms > 0) ? lease_ms : 0;
}

double ps_welcome_lease_ms(struct ps_span body)
{
    return get_lease_ms(&(struct ps_cursor){.rest = body});
}

void ps_assignment_put(struct ps_buffer *buffer, struct ps_candidate candidate, uint64_t number)
{
    struct ps_arena arena = {0};
    const char *path =
        ps_path_absolute(&arena, ps_checkpoint_path(candidate.checkpoint), &(struct ps_error){0});
    ps_put_text(buffer, candidate.name);
    ps_put_text(buffer, path ? path : "");
    ps_put_u64(buffer, ps_checkpoint_manifest(candidate.checkpoint)->identity);
    ps_put_u64(buffer, number);
    ps_arena_free(&arena);
}

struct ps_desk *ps_desk_new(struct ps_device device, struct ps_blocking_client_config config,
                            struct ps_watchdog *watchdog, struct ps_error *err)
{
    struct ps_desk *d = ps_allocate(1, sizeof *d, err);
    if (!d)
        return NULL;
    d->device = device;
    d->watchdog = watchdog;
    d->remote.config = config;
    /* A large checkpoint is long in coming, and the worker's other thread watches ps-eval. */
    config.patience_ms = INFINITY;
    if (ps_blocking_client_open(&d->client, config, err) == 0)
        return d;
    ps_desk_free(d);
    return NULL;
}

static void close_entrant(struct ps_desk *d)
{
    ps_evaluator_free(d->scorer);
    for (size_t i = 0; i < d->entrant.count; i++)
        ps_checkpoint_close(d->entrant.candidates[i].checkpoint);
    ps_arena_free(&d->entrant_arena);
    d->scorer = NULL;
    d->entrant = (struct ps_entrant){0};
}

static void close_data(struct ps_desk *d)
{
    close_entrant(d);
    ps_dataset_close(d->data);
    ps_arena_free(&d->arena);
    d->data = NULL;
}

void ps_desk_free(struct ps_desk *d)
{
    if (!d)
        return;
    close_data(d);
    ps_blocking_client_close(&d->client);
    ps_remote_close(&d->remote);
    free(d);
}

static int fetch_chunk(void *context, size_t chunk, struct ps_span *packed, struct ps_error *err)
{
    struct ps_desk *d = context;
    return ps_blocking_client_fetch(&d->client, PS_DATA_VALID, d->digest, chunk, packed, err);
}

static bool is_same(struct ps_span held, struct ps_span given)
{
    return held.size == given.size && memcmp(held.data, given.data, held.size) == 0;
}

static int open_data(struct ps_desk *d, struct ps_span welcome, struct ps_error *err)
{
    if (d->data && is_same(d->welcome, welcome))
        return 0;
    close_data(d);
    d->welcome =
        (struct ps_span){ps_arena_copy(&d->arena, welcome.data, welcome.size, err), welcome.size};
    if (!d->welcome.data)
        return -1;
    struct ps_cursor cursor = {.rest = d->welcome};
    get_lease_ms(&cursor);
    d->task_timeout_ms = ps_get_f64(&cursor);
    ps_cursor_require(&cursor, d->task_timeout_ms > 0);
    ps_brief_get(&cursor, &d->arena, &d->brief);
    if (cursor.failed)
        return ps_fail(err, "ps-eval sent a job that makes no sense");
    ps_watchdog_arm(d->watchdog, d->task_timeout_ms);
    if (!(d->data = ps_dataset_attach(cursor.rest, (struct ps_chunk_fetcher){fetch_chunk, d},
                                      ps_remote_supplier(&d->remote), err)))
        return -1;
    d->digest = ps_catalog_digest(ps_dataset_catalog(d->data));
    return 0;
}

static int download(struct ps_desk *d, uint64_t number, const struct ps_file *file,
                    struct ps_error *err)
{
    struct ps_message request = {PS_MSG_FETCH_CANDIDATE, .fetch_candidate.checkpoint_id = number};
    struct ps_span piece;
    do {
        struct ps_input reply;
        ps_watchdog_arm(d->watchdog, d->task_timeout_ms); /* each piece is progress */
        if (ps_blocking_client_ask(&d->client, request, &reply, err) < 0 ||
            ps_blocking_client_take_values(&reply, &piece, err) < 0 ||
            ps_file_write(file, piece.data, piece.size, err) < 0)
            return -1;
        request.fetch_candidate.offset += piece.size;
    } while (piece.size > 0);
    return 0;
}

static struct ps_checkpoint *obtain(struct ps_desk *d, const char *path, uint64_t identity,
                                    uint64_t number, struct ps_error *err)
{
    /* What was a pipe for ps-eval is something else here. */
    bool may_be_here = *path == '/' && (ps_path_is_file(path) || ps_path_is_folder(path));
    struct ps_checkpoint *checkpoint = may_be_here ? ps_checkpoint_open(path, err) : NULL;
    if (checkpoint && ps_checkpoint_manifest(checkpoint)->identity == identity)
        return checkpoint;
    ps_checkpoint_close(checkpoint);
    struct ps_file file;
    if (ps_file_open_scratch(&file, err) < 0)
        return NULL;
    path = ps_arena_print(&d->entrant_arena, err, "/proc/self/fd/%d", file.descriptor);
    checkpoint =
        path && download(d, number, &file, err) == 0 ? ps_checkpoint_open(path, err) : NULL;
    ps_file_close(&file);
    return checkpoint;
}

static int open_entrant(struct ps_desk *d, struct ps_span assignment, struct ps_error *err)
{
    if (d->scorer && is_same(d->assignment, assignment))
        return 0;
    ps_watchdog_arm(d->watchdog, d->task_timeout_ms);
    close_entrant(d);
    struct ps_arena *arena = &d->entrant_arena;
    d->assignment = (struct ps_span){ps_arena_copy(arena, assignment.data, assignment.size, err),
                                     assignment.size};
    if (!d->assignment.data)
        return -1;
    struct ps_cursor cursor = {.rest = d->assignment};
    d->entrant.candidates =
        ps_get_array(&cursor, arena, &d->entrant.count, sizeof *d->entrant.candidates, 24);
    for (size_t i = 0; i < d->entrant.count && !cursor.failed; i++) {
        struct ps_candidate *c = &d->entrant.candidates[i];
        c->name = ps_get_text(&cursor, arena);
        const char *path = ps_get_text(&cursor, arena);
        uint64_t identity = ps_get_u64(&cursor), number = ps_get_u64(&cursor);
        if (!cursor.failed && !(c->checkpoint = obtain(d, path, identity, number, err)))
            return -1;
    }
    if (!ps_cursor_finished(&cursor) || d->entrant.count == 0)
        return ps_fail(err, "ps-eval sent a list of checkpoints that makes no sense");
    return (d->scorer = ps_evaluator_new(d->device, d->data, &d->brief, d->entrant, err)) ? 0 : -1;
}

int ps_desk_score(struct ps_desk *d, struct ps_span welcome, struct ps_span assignment,
                  uint64_t first, uint64_t count, struct ps_buffer *report, struct ps_error *err)
{
    struct ps_yield yield;
    if (open_data(d, welcome, err) < 0 || open_entrant(d, assignment, err) < 0)
        return -1;
    const struct ps_catalog *catalog = ps_dataset_catalog(d->data);
    uint64_t total = catalog->is_stream ? 0 : ps_catalog_record_count(catalog);
    if (count > total || first > total - count)
        return ps_fail(err, "ps-eval gave a task of records that do not exist");
    int result = ps_yield_open(&yield, &d->brief, d->entrant.count, err);
    for (uint64_t done = 0; result == 0 && done < count; done += d->brief.batch_size) {
        ps_watchdog_arm(d->watchdog, d->task_timeout_ms);
        result = *d->client.config.is_cancelled
                     ? ps_fail_passing(err, "the task was given up")
                     : ps_evaluator_run(d->scorer, first + done,
                                        PS_MIN(d->brief.batch_size, count - done), &yield, err);
    }
    report->size = 0;
    if (result == 0)
        ps_yield_put(report, &yield);
    ps_yield_close(&yield);
    if (report->size > PS_BODY_SIZE_MAX)
        return ps_fail(err, "one task gives over %zu MiB; lower --eval-batch",
                       PS_BODY_SIZE_MAX >> 20);
    return result < 0 ? -1 : ps_buffer_check(report, err);
}
