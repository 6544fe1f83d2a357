#include "runtime/server/stream_ingest.h"

#include "data/shard_reader.h"
#include "data/shard_writer.h"
#include "data/stream_conversion.h"
#include "data/stream_overlap.h"
#include "os/clock.h"
#include "os/thread.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { AHEAD_SIZE = 64 << 20, AHEAD_STEPS = 4, POLL_MS = 20 };

struct ps_stream_ingest {
    struct ps_arena arena;
    struct ps_stream_ingest_config config;
    struct ps_schema schema;
    struct ps_job *job;
    uint64_t batch_size, step_records;
    struct ps_spool *spool;
    _Atomic uint64_t version;
    /* The job numbers records as if every step so far had been full. This is by how many the last
     * steps of earlier pipes fell short. */
    _Atomic uint64_t shortfall;

    struct ps_thread thread;
    struct ps_loop *coordinator_loop;
    atomic_bool is_closing, has_failed;
    struct ps_error failure;

    /* The thread's. */
    struct ps_sections sections;
    struct ps_stream_converter converter;
    bool is_within_shard, has_complete_shard;
    bool is_at_end;        /* the pipe has ended */
    uint64_t pending_size; /* read since the last shard's end */
};

static struct ps_dirfd_path stream_folder(struct ps_stream_ingest *in, struct ps_error *err)
{
    return ps_dirfd_path_join(in->config.run->folder, &in->arena, err, PS_STREAM_FOLDER);
}

static int read_schema(struct ps_stream_ingest *in, struct ps_error *err)
{
    struct ps_dirfd_path saved =
        ps_dirfd_path_join(stream_folder(in, err), &in->arena, err, PS_STREAM_SCHEMA_FILE);
    if (!saved.path)
        return -1;
    bool is_resumed = ps_dirfd_path_exists(saved);
    struct ps_file *file = &in->sections.file;
    int result = is_resumed ? ps_dirfd_path_open(file, saved, O_RDONLY, err)
                            : ps_file_open(file, in->config.path, err);
    if (result < 0 || ps_shard_read_schema(&in->sections, &in->arena, &in->schema, err) < 0)
        return -1;
    in->is_within_shard = !is_resumed;
    if (is_resumed)
        ps_file_close(file);
    return 0;
}

struct ps_stream_ingest *ps_stream_ingest_open(struct ps_stream_ingest_config config,
                                               struct ps_error *err)
{
    struct ps_stream_ingest *in = ps_allocate(1, sizeof *in, err);
    if (!in)
        return NULL;
    in->config = config;
    in->converter = (struct ps_stream_converter){&in->schema, config.log};
    in->sections.file = PS_FILE_CLOSED;
    if (read_schema(in, err) == 0)
        return in;
    ps_stream_ingest_close(in);
    return NULL;
}

void ps_stream_ingest_close(struct ps_stream_ingest *in)
{
    if (!in)
        return;
    in->is_closing = true;
    ps_thread_join(&in->thread);
    ps_spool_close(in->spool);
    ps_file_close(&in->sections.file);
    ps_sections_free(&in->sections);
    ps_stream_converter_free(&in->converter);
    ps_arena_free(&in->arena);
    free(in);
}

uint64_t ps_stream_ingest_record_number(const struct ps_stream_ingest *in, uint64_t job_number)
{
    uint64_t shortfall = in->shortfall;
    return PS_MAX(job_number, shortfall) - shortfall;
}

static int fetch(void *context, size_t batch, struct ps_span *bytes, struct ps_error *err)
{
    const struct ps_stream_ingest *in = context;
    return ps_spool_read(in->spool, ps_stream_ingest_record_number(in, batch * in->batch_size),
                         in->batch_size, bytes, err);
}

struct ps_dataset *ps_stream_ingest_dataset(struct ps_stream_ingest *in, struct ps_buffer *catalog,
                                            struct ps_error *err)
{
    ps_catalog_put_stream(catalog, &in->schema);
    if (ps_buffer_check(catalog, err) < 0)
        return NULL;
    return ps_dataset_attach(ps_buffer_span(catalog), (struct ps_chunk_fetcher){fetch, in},
                             (struct ps_shard_supplier){0}, err);
}

/* As ps_file_read, but fails after the timeout, or when the ingest is closed. */
static ssize_t read_pipe(void *context, void *out, size_t size, struct ps_error *err)
{
    struct ps_stream_ingest *in = context;
    const struct ps_file *file = &in->sections.file;
    size_t done = 0;
    for (double heard_at_ms = ps_clock_ms(); done < size && !in->is_at_end;) {
        if (poll(&(struct pollfd){file->descriptor, POLLIN}, 1, POLL_MS) <= 0) {
            if (in->is_closing || ps_clock_ms() - heard_at_ms > in->config.wait_ms)
                return ps_fail_timeout(err, in->config.wait_ms, "%s is silent", file->name);
            continue;
        }
        ssize_t got = read(file->descriptor, (char *)out + done, size - done);
        if (got < 0 && errno != EINTR && errno != EAGAIN)
            return ps_fail_errno(err, "cannot read %s", file->name);
        heard_at_ms = got > 0 ? ps_clock_ms() : heard_at_ms;
        done += (size_t)PS_MAX(got, 0);
        in->is_at_end = got == 0;
    }
    in->pending_size += done;
    return (ssize_t)done;
}

/* Returns 1, 0 at the stream's end, or -1. */
static int begin_shard(struct ps_stream_ingest *in, struct ps_error *err)
{
    in->sections.salt = in->sections.index = in->pending_size = 0;
    int result = ps_stream_converter_begin_shard(&in->converter, &in->sections, err);
    in->is_within_shard = true;
    if (result == 0)
        return 1;
    return in->has_complete_shard && in->is_at_end && in->pending_size == 0 ? 0 : -1;
}

/* Reads a section, or the next shard's start. Returns 1, 0 at the pipe's end, or -1. */
static int read_next(struct ps_stream_ingest *in, struct ps_error *err)
{
    if (!in->is_within_shard)
        return begin_shard(in, err);
    struct ps_section section;
    if (ps_sections_read(&in->sections, &section, err) < 0)
        return -1;
    if (section.tag == PS_TAG_INDEX) {
        in->is_within_shard = false;
        in->has_complete_shard = true;
        return 1;
    }
    if (section.tag != PS_TAG_CHUNK || section.meta.size != 4)
        return ps_sections_reject(&in->sections, &section, err);
    uint64_t count = ps_load_integer(section.meta.data, 4);
    if (ps_stream_convert(&in->converter, &section.packed, count, err) < 0)
        return ps_fail_prefix(err, "%s", in->sections.file.name);
    return ps_spool_append(in->spool, section.packed, count, err) < 0 ? -1 : 1;
}

static int save_schema(const struct ps_stream_ingest *in, struct ps_dirfd_path folder,
                       struct ps_error *err)
{
    struct ps_replacement output;
    if (ps_dirfd_path_make_folder(folder, S_IRWXU, err) < 0 ||
        ps_replacement_open(&output, folder, PS_STREAM_SCHEMA_FILE, err) < 0)
        return -1;
    struct ps_shard_writer *writer = ps_shard_writer_open(&output.file, &in->schema, err);
    int result = writer ? ps_shard_writer_close(writer, 0, err) : -1;
    return ps_replacement_close(&output, result, PS_SYNCED, err);
}

/* A pipe goes on, but a file starts over. Returns 1 if the input may have new records, 0 if it has
 * none, or -1. */
static int open_next_input(struct ps_stream_ingest *in, struct ps_spool_state state,
                           struct ps_error *err)
{
    const char *path = in->config.path;
    struct ps_file *file = &in->sections.file;
    bool is_stdin = strcmp(path, "-") == 0;
    bool is_absent =
        is_stdin ? isatty(STDIN_FILENO) : !in->config.is_path_given && !ps_path_exists(path);
    if (state.has_ended && is_absent)
        return 0;
    if (ps_file_open(file, path, err) < 0)
        return -1;
    if (state.record_count == 0 || ps_file_size(file) < 0)
        return 1;
    enum ps_overlap overlap = ps_overlap_find(file, in->spool, &in->schema);
    if (overlap == PS_OVERLAP_AT_END)
        return 0;
    if (overlap == PS_OVERLAP_NO_RECORDS || (overlap == PS_OVERLAP_NONE && is_stdin))
        return 1;
    return ps_fail(err,
                   "the stream has had %ju records, which %s may hold again; give what follows "
                   "them in a pipe, as from `ps-shard cat --skip %ju`",
                   (uintmax_t)state.record_count, file->name, (uintmax_t)state.record_count);
}

/* Finds out before the job starts whether an ended stream goes on, as the job may be done. */
static int resume(struct ps_stream_ingest *in, struct ps_error *err)
{
    struct ps_spool_state state = ps_spool_get_state(in->spool);
    int found = open_next_input(in, state, err);
    in->has_complete_shard = state.has_ended;
    while (found > 0 && ps_spool_get_state(in->spool).has_ended)
        found = read_next(in, err);
    if (found < 0 || (found == 0 && ps_spool_end(in->spool, err) < 0))
        return -1;
    ps_log_printf(in->config.log, PS_LOG_WARNING, "the stream has had %ju records; %s",
                  (uintmax_t)state.record_count,
                  found ? "those of --train are taken to follow them" : "--train has no more");
    return found ? 0 : ps_job_end_stream(in->job, state.record_count + in->shortfall, err);
}

static void seek(struct ps_stream_ingest *in, const struct ps_training_state *position)
{
    uint64_t full_count = position->version * in->step_records;
    in->version = position->version;
    in->shortfall =
        full_count - PS_MIN(position->record_count + position->skipped_record_count, full_count);
}

int ps_stream_ingest_attach(struct ps_stream_ingest *in, struct ps_job *job,
                            const struct ps_training_state *position, struct ps_error *err)
{
    in->job = job;
    in->batch_size = job->step_plan.batch_size;
    in->step_records = job->step_plan.step_batches * in->batch_size;
    in->sections.read = read_pipe;
    in->sections.context = in;
    seek(in, position);
    bool is_resumed = !in->is_within_shard;
    struct ps_dirfd_path folder = stream_folder(in, err);
    if (!is_resumed && save_schema(in, folder, err) < 0)
        return -1;
    in->spool =
        ps_spool_open(folder, &in->schema,
                      ps_stream_ingest_record_number(in, in->version * in->step_records), err);
    if (!in->spool)
        return -1;
    return is_resumed ? resume(in, err) : 0;
}

static bool is_far_ahead(struct ps_stream_ingest *in)
{
    struct ps_spool_state state = ps_spool_get_state(in->spool);
    uint64_t lead =
        PS_MAX(AHEAD_SIZE / PS_MAX(state.record_size, 1), AHEAD_STEPS * in->step_records);
    return state.record_count >
           ps_stream_ingest_record_number(in, in->version * in->step_records) + lead;
}

static void run(void *context)
{
    struct ps_stream_ingest *in = context;
    int found = 1;
    while (found > 0 && !in->is_closing) {
        if (is_far_ahead(in)) {
            poll(NULL, 0, POLL_MS);
            continue;
        }
        found = read_next(in, &in->failure);
        in->has_failed = found < 0 || (found == 0 && ps_spool_end(in->spool, &in->failure) < 0);
        ps_loop_wake(in->coordinator_loop);
    }
}

int ps_stream_ingest_start(struct ps_stream_ingest *in, struct ps_loop *loop, struct ps_error *err)
{
    in->coordinator_loop = loop;
    return ps_spool_get_state(in->spool).has_ended ? 0 : ps_thread_start(&in->thread, run, in, err);
}

/* A step is released only when a record follows it, so that the last step is known as the last. */
void ps_stream_ingest_update_coordinator(struct ps_stream_ingest *in,
                                         struct ps_coordinator *coordinator, bool is_plan_in_use)
{
    struct ps_spool_state state = ps_spool_get_state(in->spool);
    struct ps_job *job = in->job;
    struct ps_error err;
    uint64_t margin = job->options.drop_remainder ? in->batch_size : 1;
    uint64_t count = state.record_count + in->shortfall;
    if (in->has_failed)
        ps_coordinator_save_and_fail(coordinator, &in->failure);
    else if (state.has_ended && !is_plan_in_use && job->step_plan.record_count != count &&
             ps_job_end_stream(job, count, &err) < 0)
        ps_coordinator_save_and_fail(coordinator, &err);
    else if (job->step_plan.record_count == count)
        ps_coordinator_set_stream_limit(coordinator, UINT64_MAX);
    else
        ps_coordinator_set_stream_limit(coordinator,
                                        (PS_MAX(count, margin) - margin) / in->step_records);
}

/* An older checkpoint's shortfall is no larger than the present one, so this keeps enough. */
static void prune(struct ps_stream_ingest *in)
{
    struct ps_arena arena = {0};
    struct ps_versions saved;
    if (ps_run_folder_list_at(&saved, &arena, in->config.run->folder, &(struct ps_error){0}) == 0 &&
        saved.count > 0)
        ps_spool_prune(in->spool,
                       ps_stream_ingest_record_number(in, saved.items[0] * in->step_records));
    ps_arena_free(&arena);
}

void ps_stream_ingest_note(struct ps_stream_ingest *in, const struct ps_job_event *event,
                           const struct ps_training_state *position)
{
    if (event->kind == PS_EVENT_STEP)
        in->version = event->version;
    if (event->kind == PS_EVENT_CHECKPOINT)
        prune(in);
    /* A recovery that passes over a damaged checkpoint may go back beyond a short step. */
    if (event->kind == PS_EVENT_RUNNING) {
        seek(in, position);
        ps_loop_wake(in->coordinator_loop);
    }
}
