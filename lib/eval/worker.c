#include "eval/worker.h"

#include "runtime/worker/compute_thread.h"

#include <math.h>
#include <stdlib.h>

/* Two empty texts, the identity and the id. */
enum { MEMBER_SIZE_MIN = 24 };

struct eval_worker {
    struct ps_compute_thread *compute;
    double task_timeout_ms;
    struct ps_arena arena;
    struct ps_eval_request request;
    struct ps_dataset_client dataset_client;
    struct ps_dataset *data;
    struct ps_buffer report;

    struct ps_arena candidate_arena;
    struct ps_span candidate_bytes; /* once the evaluator is open */
    struct ps_eval_candidate candidate;
    struct ps_model_runner evaluator;
};

void ps_eval_welcome_put(struct ps_buffer *buffer, double lease_ms, double task_timeout_ms,
                         const struct ps_eval_request *request, const struct ps_catalog *catalog)
{
    ps_put_f64(buffer, lease_ms);
    ps_put_f64(buffer, task_timeout_ms);
    ps_eval_request_put(buffer, request);
    ps_catalog_put(buffer, catalog);
}

void ps_eval_member_put(struct ps_buffer *buffer, struct ps_eval_member member,
                        uint64_t checkpoint_id)
{
    struct ps_arena arena = {0};
    const char *path =
        ps_path_absolute(&arena, ps_checkpoint_path(member.checkpoint), &(struct ps_error){0});
    ps_put_text(buffer, member.name);
    ps_put_text(buffer, path ? path : "");
    ps_put_u64(buffer, ps_checkpoint_manifest(member.checkpoint)->identity);
    ps_put_u64(buffer, checkpoint_id);
    ps_arena_free(&arena);
}

static void close_candidate(struct eval_worker *w)
{
    ps_model_runner_close(&w->evaluator);
    for (size_t i = 0; i < w->candidate.count; i++)
        ps_checkpoint_close(w->candidate.members[i].checkpoint);
    ps_arena_free(&w->candidate_arena);
    w->candidate_bytes = (struct ps_span){0};
    w->candidate = (struct ps_eval_candidate){0};
}

static void close_worker(void *state)
{
    struct eval_worker *w = state;
    close_candidate(w);
    ps_dataset_client_close(&w->dataset_client);
    ps_buffer_free(&w->report);
    ps_arena_free(&w->arena);
    free(w);
}

static int open_data(struct eval_worker *w, struct ps_error *err)
{
    struct ps_cursor cursor = {.rest = w->compute->task.eval_welcome};
    ps_get_f64(&cursor); /* the lease, which the state machine has read */
    w->task_timeout_ms = ps_get_f64(&cursor);
    ps_eval_request_get(&cursor, &w->arena, &w->request);
    if (!ps_cursor_require(&cursor, w->task_timeout_ms > 0))
        return ps_fail(err, "ps-eval's welcome is malformed: its request is not valid");
    /* ps-eval is slow to serve a large checkpoint, so a fetch has no timeout. The network thread
     * notices ps-eval's death, and cancels the task. */
    struct ps_blocking_client_config client = {.key = w->compute->config->key,
                                               .address = w->compute->config->address,
                                               .timeout_ms = INFINITY,
                                               .is_cancelled = &w->compute->channel.is_cancelled};
    if (ps_dataset_client_open(&w->dataset_client, client, err) < 0)
        return -1;
    w->dataset_client.remote.config.timeout_ms = PS_FETCH_TIMEOUT_MS;
    ps_watchdog_arm(&w->compute->watchdog, w->task_timeout_ms);
    w->data = ps_dataset_client_attach(&w->dataset_client, PS_DATA_VALID, cursor.rest, err);
    return w->data ? 0 : -1;
}

static struct eval_worker *open_worker(struct ps_compute_thread *compute, struct ps_error *err)
{
    struct eval_worker *w = ps_allocate(1, sizeof *w, err);
    if (!w)
        return NULL;
    w->compute = compute;
    if (open_data(w, err) == 0)
        return w;
    close_worker(w);
    return NULL;
}

static int download(struct eval_worker *w, uint64_t id, const struct ps_file *file,
                    struct ps_error *err)
{
    struct ps_message request = {PS_MSG_FETCH_CANDIDATE, .fetch_candidate.checkpoint_id = id};
    struct ps_span piece;
    do {
        struct ps_input reply;
        ps_watchdog_arm(&w->compute->watchdog, w->task_timeout_ms); /* each piece is progress */
        if (ps_blocking_client_ask(&w->dataset_client.client, request, &reply, err) < 0 ||
            ps_reply_get_data(&reply, &piece, err) < 0 ||
            ps_file_write(file, piece.data, piece.size, err) < 0)
            return -1;
        request.fetch_candidate.offset += piece.size;
    } while (piece.size > 0);
    return 0;
}

static struct ps_checkpoint *open_checkpoint(struct eval_worker *w, const char *path,
                                             uint64_t identity, uint64_t id, struct ps_error *err)
{
    /* A path that was a pipe for ps-eval is something else here. */
    bool may_be_here = *path == '/' && (ps_path_is_file(path) || ps_path_is_folder(path));
    struct ps_checkpoint *checkpoint = may_be_here ? ps_checkpoint_open(path, err) : NULL;
    if (checkpoint && ps_checkpoint_manifest(checkpoint)->identity == identity)
        return checkpoint;
    ps_checkpoint_close(checkpoint);
    struct ps_file file;
    if (ps_file_open_temporary(&file, err) < 0)
        return NULL;
    path = ps_arena_print(&w->candidate_arena, err, "/proc/self/fd/%d", file.descriptor);
    checkpoint = path && download(w, id, &file, err) == 0 ? ps_checkpoint_open(path, err) : NULL;
    ps_file_close(&file);
    return checkpoint;
}

static int open_candidate(struct eval_worker *w, struct ps_span bytes, struct ps_error *err)
{
    if (w->candidate_bytes.size == bytes.size &&
        memcmp(w->candidate_bytes.data, bytes.data, bytes.size) == 0)
        return 0;
    ps_watchdog_arm(&w->compute->watchdog, w->task_timeout_ms);
    close_candidate(w);
    struct ps_arena *arena = &w->candidate_arena;
    struct ps_cursor cursor = {.rest = bytes};
    struct ps_eval_candidate *c = &w->candidate;
    c->members = ps_get_array(&cursor, arena, &c->count, sizeof *c->members, MEMBER_SIZE_MIN);
    for (size_t i = 0; i < c->count; i++) {
        c->members[i].name = ps_get_text(&cursor, arena);
        const char *path = ps_get_text(&cursor, arena);
        uint64_t identity = ps_get_u64(&cursor), id = ps_get_u64(&cursor);
        if (cursor.failed)
            break;
        c->members[i].checkpoint = open_checkpoint(w, path, identity, id, err);
        if (!c->members[i].checkpoint)
            return -1;
    }
    if (!ps_cursor_finished(&cursor) || c->count == 0)
        return ps_fail(err, "ps-eval's list of checkpoints is malformed");
    const uint8_t *copy = ps_arena_copy(arena, bytes.data, bytes.size, err);
    if (!copy || ps_model_runner_open(&w->evaluator, w->compute->config->device, w->data,
                                      &w->request, *c, NULL, err) < 0)
        return -1;
    w->candidate_bytes = (struct ps_span){copy, bytes.size};
    return 0;
}

static int run_task(struct ps_compute_thread *compute, struct ps_span *report, struct ps_error *err)
{
    const struct ps_worker_task *task = &compute->task;
    if (!compute->eval_state)
        compute->eval_state = open_worker(compute, err);
    struct eval_worker *w = compute->eval_state;
    if (!w || open_candidate(w, task->candidate, err) < 0)
        return -1;
    const struct ps_catalog *catalog = ps_dataset_catalog(w->data);
    uint64_t total = catalog->is_stream ? 0 : ps_catalog_record_count(catalog);
    if (task->count > total || task->first > total - task->count)
        return ps_fail(err, "ps-eval gave a task of records that do not exist");
    struct ps_eval_result result;
    int status = ps_eval_result_open(&result, &w->request, w->candidate.count, err);
    for (uint64_t done = 0, count; status == 0 && done < task->count; done += count) {
        count = PS_MIN(w->request.batch_size, task->count - done);
        ps_watchdog_arm(&w->compute->watchdog, w->task_timeout_ms);
        status = compute->channel.is_cancelled
                     ? ps_fail_transient(err, "the task was cancelled")
                     : ps_model_runner_run(&w->evaluator, task->first + done, count, &result, err);
    }
    w->report.size = 0;
    if (status == 0)
        ps_eval_result_put(&w->report, &result);
    ps_eval_result_close(&result);
    *report = ps_buffer_span(&w->report);
    if (report->size > PS_BODY_SIZE_MAX)
        return ps_fail(err, "one task's result is over %zu MiB; lower --eval-batch",
                       PS_BODY_SIZE_MAX >> 20);
    return status < 0 ? -1 : ps_buffer_check(&w->report, err);
}

const struct ps_eval_callbacks ps_eval_worker_callbacks = {run_task, close_worker};
