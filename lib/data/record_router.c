#include "data/record_router.h"

#include "data/chunk_queue.h"
#include "data/record_columns.h"

#include <poll.h>
#include <stdlib.h>

enum { JOBS_PER_THREAD = 2, PENDING_SIZE_MAX = 64 << 20, KEPT_SIZE_MAX = 4 << 20 };

/* One chunk on its way. */
struct job {
    struct ps_task task;
    struct router *router;
    struct ps_packed_chunk chunk;
    size_t plain_size;
    struct ps_buffer routes;
    size_t counts[PS_ROUTE_COUNT];
    bool is_copied[PS_ROUTE_OUTPUTS_MAX];
    struct ps_chunk_builder parts[PS_ROUTE_OUTPUTS_MAX];
    int result;
    struct ps_error err;
};

struct thread_state {
    struct ps_chunk_view view;
    struct ps_buffer scratch, rows[PS_ROUTE_OUTPUTS_MAX];
};

struct router {
    struct ps_router_config config;
    const struct ps_schema *schema;
    struct ps_arena arena;
    struct ps_task_queue *tasks;
    struct ps_chunk_queue *outputs[PS_ROUTE_OUTPUTS_MAX];
    struct thread_state *threads;
    struct ps_span *values; /* by field */
    uint64_t *counts;

    struct job *jobs; /* a ring */
    size_t job_count, pending_size;
    uint64_t submitted_count, retired_count;
};

static void gather_fixed(struct ps_buffer *out, const struct ps_item_column *c, size_t size,
                         const uint32_t *rows, size_t count)
{
    uint8_t *values = ps_buffer_extend(out, count * size);
    for (size_t i = 0; values && i < count; i++)
        ps_copy_value(values + i * size,
                      c->entries + (c->codes ? c->codes[rows[i]] : rows[i]) * size, size);
}

static void gather_varying(struct ps_column_buffers *out, const struct ps_item_column *c,
                           const struct ps_field *field, const uint32_t *rows, size_t count)
{
    uint32_t *ends = (uint32_t *)ps_buffer_extend(&out->ends, count * sizeof *ends);
    size_t width = ps_dtype_size(field->dtype);
    for (size_t i = 0; ends && i < count; i++) {
        size_t item = c->item_ends ? ps_start_of(c->item_ends, rows[i]) : rows[i];
        for (size_t end = c->item_ends ? c->item_ends[rows[i]] : item + 1; item < end; item++) {
            size_t entry = c->codes ? c->codes[item] : item;
            struct ps_span value = c->entry_ends
                                       ? ps_item_column_string(c, entry)
                                       : (struct ps_span){c->entries + entry * width, width};
            if (field->form == PS_FORM_TEXTS)
                ps_put_u32(&out->values, value.size);
            ps_put_bytes_fast(&out->values, value.data, value.size);
        }
        ends[i] = (uint32_t)out->values.size;
    }
}

/* A chunk that is not full is packed anew, so that small ones do not add up. */
static bool can_copy(const struct job *job, size_t output)
{
    const struct router *r = job->router;
    struct ps_chunk_limits limits = ps_chunk_limits(r->schema);
    return r->outputs[output] && job->counts[output] == job->chunk.record_count &&
           (job->chunk.record_count >= limits.record_count || job->plain_size >= limits.size) &&
           ps_stored_column_starts(ps_buffer_span(&job->chunk.packed)) &&
           ps_chunk_needs_no_conversion(&job->chunk.reader->schema, r->schema);
}

/* Lists the records that must be decoded for an output. Returns how many there are, or -1. */
static int64_t list_rows(struct job *job, size_t output, struct ps_buffer *room)
{
    const struct router *r = job->router;
    job->is_copied[output] = can_copy(job, output);
    if (job->is_copied[output] || !(r->outputs[output] || (output == 0 && r->config.take)))
        return 0;
    uint32_t *rows = ps_room_reserve(room, job->counts[output] + 1, sizeof *rows, &job->err);
    if (!rows || ps_chunk_builder_open(&job->parts[output], &job->err) < 0)
        return -1;
    size_t count = 0;
    for (size_t i = 0; i < job->chunk.record_count; i++) {
        rows[count] = (uint32_t)i;
        count += job->routes.data[i] == output;
    }
    return (int64_t)count;
}

static int gather(struct job *job, struct thread_state *state)
{
    const struct ps_schema *schema = job->router->schema;
    size_t counts[PS_ROUTE_OUTPUTS_MAX], total = 0;
    for (size_t o = 0; o < PS_ROUTE_OUTPUTS_MAX; o++) {
        int64_t count = list_rows(job, o, &state->rows[o]);
        if (count < 0)
            return -1;
        counts[o] = (size_t)count;
        total += counts[o];
    }
    for (size_t f = 0; total > 0 && f < schema->field_count; f++) {
        const struct ps_field *field = &schema->fields[f];
        const struct ps_item_column *c = ps_chunk_view_read(&state->view, f, &job->err);
        if (!c)
            return -1;
        if (ps_item_column_plain_size(c, field) > UINT32_MAX)
            return ps_fail(&job->err, "a chunk's values of `%s` are over the limit of 4 GiB",
                           field->name);
        for (size_t o = 0; o < PS_ROUTE_OUTPUTS_MAX; o++) {
            const uint32_t *rows = (const uint32_t *)state->rows[o].data;
            if (counts[o] > 0 && field->form == PS_FORM_ARRAY)
                gather_fixed(&job->parts[o].columns[f].values, c, ps_field_size(field), rows,
                             counts[o]);
            else if (counts[o] > 0)
                gather_varying(&job->parts[o].columns[f], c, field, rows, counts[o]);
        }
    }
    for (size_t o = 0; o < PS_ROUTE_OUTPUTS_MAX; o++)
        if (counts[o] > 0 && ps_record_columns_set_count(&job->parts[o], counts[o], &job->err) < 0)
            return -1;
    return 0;
}

static int route_chunk(struct job *job, struct thread_state *state)
{
    const struct ps_router_config *config = &job->router->config;
    if (ps_chunk_view_start(&state->view, &job->chunk, &job->err) < 0)
        return -1;
    uint8_t *routes = ps_room_reserve(&job->routes, job->chunk.record_count, 1, &job->err);
    if (!routes ||
        config->route(config->rule, &state->view, routes, &state->scratch, &job->err) < 0)
        return -1;
    memset(job->counts, 0, sizeof job->counts);
    for (size_t i = 0; i < job->chunk.record_count; i++)
        job->counts[routes[i]]++;
    return gather(job, state);
}

static void run_job(struct ps_task *task, size_t thread)
{
    struct job *job = (struct job *)task;
    job->result = route_chunk(job, &job->router->threads[thread]);
}

static int hand_over(struct router *r, const struct ps_chunk_builder *part, struct ps_error *err)
{
    int result = 1;
    for (size_t i = 0; result > 0 && i < part->record_count; i++) {
        for (size_t f = 0; f < r->schema->field_count; f++) {
            struct ps_chunk_column column = ps_chunk_builder_column(part, f);
            r->values[f] = ps_chunk_column_value(&column, i);
        }
        result = r->config.take(r->config.context, r->values, err);
    }
    return result;
}

/* This and the next two return 1 to go on, 0 if the pass has been ended, or -1. */
static int deliver(struct router *r, struct job *job, size_t output, struct ps_error *err)
{
    struct ps_chunk_builder *part = &job->parts[output];
    int result = 1;
    if (job->is_copied[output])
        result = ps_chunk_queue_add_packed(r->outputs[output], ps_buffer_span(&job->chunk.packed),
                                           job->chunk.record_count, err) < 0
                     ? -1
                     : 1;
    if (part->record_count == 0)
        return result;
    if (r->outputs[output])
        result = ps_chunk_queue_add_all(r->outputs[output], part, err) < 0 ? -1 : 1;
    else
        result = hand_over(r, part, err);
    if (part->size > KEPT_SIZE_MAX)
        ps_chunk_builder_free(part);
    else if (result > 0 && ps_record_columns_set_count(part, 0, err) < 0)
        return -1;
    return result;
}

static int retire_oldest(struct router *r, struct ps_error *err)
{
    struct job *job = &r->jobs[r->retired_count++ % r->job_count];
    ps_task_queue_wait(r->tasks, &job->task);
    r->pending_size -= job->plain_size;
    if (job->result < 0) {
        *err = job->err;
        return -1;
    }
    for (size_t route = 0; route < PS_ROUTE_COUNT; route++)
        r->counts[route] += job->counts[route];
    int result = 1;
    for (size_t o = 0; result > 0 && o < PS_ROUTE_OUTPUTS_MAX; o++)
        result = deliver(r, job, o, err);
    if (job->chunk.packed.capacity > KEPT_SIZE_MAX)
        ps_buffer_free(&job->chunk.packed);
    return result;
}

/* A slow pipe must not hold back the records that have come through it. */
static bool must_retire(const struct router *r)
{
    const struct ps_shard_concat *input = r->config.input;
    uint64_t pending_count = r->submitted_count - r->retired_count;
    struct pollfd next = {input->readers[input->current].sections.file.descriptor, POLLIN};
    return pending_count == r->job_count || r->pending_size > PENDING_SIZE_MAX ||
           (pending_count > 0 && poll(&next, 1, 0) == 0);
}

static int run(struct router *r, struct ps_error *err)
{
    struct ps_error read_error;
    int result = 1, found = 1;
    while (result > 0 && found > 0) {
        struct job *job = &r->jobs[r->submitted_count % r->job_count];
        found = ps_packed_chunk_read(&job->chunk, r->config.input, &read_error);
        if (found <= 0)
            break;
        job->plain_size = ps_chunk_plain_size(ps_buffer_span(&job->chunk.packed));
        r->pending_size += job->plain_size;
        r->submitted_count++;
        ps_task_queue_submit(r->tasks, &job->task);
        while (result > 0 && must_retire(r))
            result = retire_oldest(r, err);
    }
    /* What was read before a failure counts first, however far the reading had got ahead. */
    while (result > 0 && r->retired_count < r->submitted_count)
        result = retire_oldest(r, err);
    if (result <= 0 || found == 0)
        return result;
    *err = read_error;
    return -1;
}

static int open_router(struct router *r, struct ps_error *err)
{
    size_t thread_count = r->config.thread_count,
           job_count = PS_MAX(JOBS_PER_THREAD * thread_count, 2) - 1;
    r->tasks = ps_task_queue_new(thread_count, err);
    r->values = ps_arena_allocate(&r->arena, r->schema->field_count, sizeof *r->values, err);
    r->threads = ps_arena_allocate(&r->arena, thread_count, sizeof *r->threads, err);
    r->jobs = ps_arena_allocate(&r->arena, job_count, sizeof *r->jobs, err);
    if (!r->tasks || !r->values || !r->threads || !r->jobs)
        return -1;
    r->job_count = job_count;
    for (size_t t = 0; t < thread_count; t++)
        r->threads[t].view.wanted = r->schema;
    for (size_t j = 0; j < r->job_count; j++)
        r->jobs[j] =
            (struct job){.task.run = run_job, .router = r, .parts = {{r->schema}, {r->schema}}};
    for (size_t o = 0; o < PS_ROUTE_OUTPUTS_MAX; o++) {
        struct ps_chunk_queue_config output = {r->config.files[o], r->schema, r->tasks,
                                               thread_count};
        r->outputs[o] = output.file ? ps_chunk_queue_open(output, err) : NULL;
        if (output.file && !r->outputs[o])
            return -1;
    }
    return 0;
}

static int close_router(struct router *r, int result, struct ps_error *err)
{
    for (struct job *job = r->jobs; job < r->jobs + r->job_count; job++)
        ps_task_queue_wait(r->tasks, &job->task);
    for (size_t o = 0; o < PS_ROUTE_OUTPUTS_MAX; o++) {
        if (r->outputs[o])
            result = ps_chunk_queue_close(r->outputs[o], result, err);
        for (size_t j = 0; j < r->job_count; j++)
            ps_chunk_builder_free(&r->jobs[j].parts[o]);
        for (size_t t = 0; r->threads && t < r->config.thread_count; t++)
            ps_buffer_free(&r->threads[t].rows[o]);
    }
    for (size_t j = 0; j < r->job_count; j++) {
        ps_buffer_free(&r->jobs[j].chunk.packed);
        ps_buffer_free(&r->jobs[j].routes);
    }
    for (size_t t = 0; r->threads && t < r->config.thread_count; t++) {
        ps_chunk_view_free(&r->threads[t].view);
        ps_buffer_free(&r->threads[t].scratch);
    }
    ps_task_queue_free(r->tasks);
    ps_arena_free(&r->arena);
    return result;
}

int ps_route_records(struct ps_router_config config, uint64_t counts[PS_ROUTE_COUNT],
                     struct ps_error *err)
{
    struct router r = {.config = config, .schema = &config.input->schema, .counts = counts};
    memset(counts, 0, PS_ROUTE_COUNT * sizeof *counts);
    int result = open_router(&r, err) < 0 || run(&r, err) < 0 ? -1 : 0;
    return close_router(&r, result, err);
}
