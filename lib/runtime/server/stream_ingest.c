#include "runtime/server/stream_ingest.h"

#include "base/text.h"
#include "data/shard_reader.h"
#include "data/shard_writer.h"
#include "data/stream_overlap.h"
#include "os/clock.h"
#include "os/thread.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { AHEAD_SIZE = 64 << 20, AHEAD_STEPS = 4, GLANCE_MS = 20 };

#define STREAM_FOLDER "stream"
#define SCHEMA_FILE "empty.shard"

struct ps_ingest {
    struct ps_arena arena;
    struct ps_ingest_config config;
    struct ps_schema schema;
    struct ps_job *job;
    uint64_t batch_size, step_records;
    struct ps_spool *spool;
    _Atomic uint64_t version;
    /* The job numbers records as if every step so far had been full. This is by how many the last
     * steps of earlier pipes fell short. */
    _Atomic uint64_t shortfall;

    struct ps_thread thread;
    void (*wake)(void *context);
    void *context;
    atomic_bool is_closing, has_failed;
    struct ps_error failure;

    /* The thread's. */
    struct ps_sections sections;
    bool is_within_shard, has_whole_shard;
    bool is_dry;           /* the pipe has ended */
    uint64_t pending_size; /* read since the last shard's end */
};

static struct ps_location stream_folder(struct ps_ingest *f, struct ps_error *err)
{
    return ps_location_in(f->config.run->folder, &f->arena, err, STREAM_FOLDER);
}

static int read_schema(struct ps_ingest *f, struct ps_error *err)
{
    struct ps_location kept = ps_location_in(stream_folder(f, err), &f->arena, err, SCHEMA_FILE);
    if (!kept.path)
        return -1;
    bool is_resumed = ps_location_exists(kept);
    struct ps_file *file = &f->sections.file;
    int result = is_resumed ? ps_location_open(file, kept, O_RDONLY, err)
                            : ps_file_open(file, f->config.path, err);
    if (result < 0 || ps_shard_read_schema(&f->sections, &f->arena, &f->schema, err) < 0)
        return -1;
    f->is_within_shard = !is_resumed;
    if (is_resumed)
        ps_file_close(file);
    return 0;
}

struct ps_ingest *ps_ingest_open(struct ps_ingest_config config, struct ps_error *err)
{
    struct ps_ingest *f = ps_allocate(1, sizeof *f, err);
    if (!f)
        return NULL;
    f->config = config;
    f->sections.file = PS_FILE_CLOSED;
    if (read_schema(f, err) == 0)
        return f;
    ps_ingest_close(f);
    return NULL;
}

void ps_ingest_close(struct ps_ingest *f)
{
    if (!f)
        return;
    f->is_closing = true;
    ps_thread_join(&f->thread);
    ps_spool_close(f->spool);
    ps_file_close(&f->sections.file);
    ps_sections_free(&f->sections);
    ps_arena_free(&f->arena);
    free(f);
}

const struct ps_schema *ps_ingest_schema(const struct ps_ingest *f)
{
    return &f->schema;
}

uint64_t ps_ingest_record_number(const struct ps_ingest *f, uint64_t job_number)
{
    uint64_t shortfall = f->shortfall;
    return PS_MAX(job_number, shortfall) - shortfall;
}

static int fetch(void *context, size_t batch, struct ps_span *bytes, struct ps_error *err)
{
    const struct ps_ingest *f = context;
    return ps_spool_read(f->spool, ps_ingest_record_number(f, batch * f->batch_size), f->batch_size,
                         bytes, err);
}

struct ps_chunk_fetcher ps_ingest_fetcher(struct ps_ingest *f)
{
    return (struct ps_chunk_fetcher){fetch, f};
}

/* As ps_file_read, but it gives up. */
static ssize_t read_pipe(void *context, void *out, size_t size, struct ps_error *err)
{
    struct ps_ingest *f = context;
    const struct ps_file *file = &f->sections.file;
    size_t done = 0;
    for (double heard_at_ms = ps_clock_ms(); done < size && !f->is_dry;) {
        bool is_ready = poll(&(struct pollfd){file->descriptor, POLLIN}, 1, GLANCE_MS) > 0;
        if (!is_ready && (f->is_closing || ps_clock_ms() - heard_at_ms > f->config.wait_ms))
            return ps_fail_timeout(err, f->config.wait_ms, "%s is silent", file->name);
        ssize_t got = is_ready ? read(file->descriptor, (char *)out + done, size - done) : -1;
        if (is_ready && got < 0 && errno != EINTR && errno != EAGAIN)
            return ps_fail_errno(err, "cannot read %s", file->name);
        heard_at_ms = got > 0 ? ps_clock_ms() : heard_at_ms;
        done += (size_t)PS_MAX(got, 0);
        f->is_dry = got == 0;
    }
    f->pending_size += done;
    return (ssize_t)done;
}

static int check_schema(const struct ps_schema *ours, const struct ps_schema *theirs,
                        struct ps_arena *arena, struct ps_error *err)
{
    struct ps_schema merged = {
        ps_arena_copy(arena, ours->fields, ours->field_count * sizeof *ours->fields, err),
        ours->field_count};
    int result = merged.fields ? ps_schema_merge(&merged, theirs, err) : -1;
    for (size_t i = 0; result == 0 && i < ours->field_count; i++)
        result = ps_field_check_fit(&theirs->fields[i], &ours->fields[i], err);
    return result;
}

/* Returns 1, 0 at the stream's end, or -1. */
static int begin_shard(struct ps_ingest *f, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_schema schema;
    f->sections.salt = f->sections.index = f->pending_size = 0;
    int result = ps_shard_read_schema(&f->sections, &arena, &schema, err);
    if (result == 0 && check_schema(&f->schema, &schema, &arena, err) < 0)
        result = ps_fail_within(err, "%s disagrees with the stream's start", f->sections.file.name);
    ps_arena_free(&arena);
    f->is_within_shard = true;
    return result == 0 ? 1 : f->has_whole_shard && f->is_dry && f->pending_size == 0 ? 0 : -1;
}

static int take_section(struct ps_ingest *f, struct ps_error *err)
{
    struct ps_section section;
    if (ps_sections_read(&f->sections, &section, err) < 0)
        return -1;
    if (section.tag == PS_TAG_INDEX) {
        f->is_within_shard = false;
        f->has_whole_shard = true;
        return 1;
    }
    if (section.tag != PS_TAG_CHUNK || section.meta.size != 4)
        return ps_sections_reject(&f->sections, &section, err);
    return ps_spool_append(f->spool, section.packed, ps_load_integer(section.meta.data, 4), err) < 0
               ? -1
               : 1;
}

/* Returns 1, 0 at the pipe's end, or -1. */
static int take_next(struct ps_ingest *f, struct ps_error *err)
{
    return f->is_within_shard ? take_section(f, err) : begin_shard(f, err);
}

static int keep_schema(const struct ps_ingest *f, struct ps_location folder, struct ps_error *err)
{
    struct ps_replacement output;
    if (ps_location_make_folder(folder, S_IRWXU, err) < 0 ||
        ps_replacement_open(&output, folder, SCHEMA_FILE, err) < 0)
        return -1;
    struct ps_shard_writer *writer = ps_shard_writer_open(&output.file, &f->schema, err);
    int result = writer ? ps_shard_writer_close(writer, 0, err) : -1;
    return ps_replacement_close(&output, result, PS_SYNCED, err);
}

/* A pipe goes on, but a file starts over. Returns 1 if the input may have new records, 0 if it has
 * none, or -1. */
static int open_next_input(struct ps_ingest *f, struct ps_spool_state state, struct ps_error *err)
{
    const char *path = f->config.path;
    struct ps_file *file = &f->sections.file;
    bool is_standard = strcmp(path, "-") == 0;
    bool is_absent =
        is_standard ? isatty(STDIN_FILENO) : !f->config.is_path_given && !ps_path_exists(path);
    if (state.has_ended && is_absent)
        return 0;
    if (ps_file_open(file, path, err) < 0)
        return -1;
    if (state.record_count == 0 || ps_file_size(file) < 0)
        return 1;
    enum ps_overlap overlap = ps_overlap_find(file, f->spool, &f->schema);
    if (overlap == PS_OVERLAP_AT_END)
        return 0;
    if (overlap == PS_OVERLAP_NO_RECORDS || (overlap == PS_OVERLAP_NONE && is_standard))
        return 1;
    return ps_fail(err,
                   "the stream has had %ju records, which %s may hold again; give what follows "
                   "them in a pipe, as from `ps-shard cat --skip %ju`",
                   (uintmax_t)state.record_count, file->name, (uintmax_t)state.record_count);
}

/* Whether a stream that had ended goes on is settled before the job starts, as it may be done. */
static int resume(struct ps_ingest *f, struct ps_error *err)
{
    struct ps_spool_state state = ps_spool_state(f->spool);
    int found = open_next_input(f, state, err);
    f->has_whole_shard = state.has_ended;
    while (found > 0 && ps_spool_state(f->spool).has_ended)
        found = take_next(f, err);
    if (found < 0 || (found == 0 && ps_spool_end(f->spool, err) < 0))
        return -1;
    ps_log_say(f->config.log, PS_LOG_WARNING, "the stream has had %ju records; %s",
               (uintmax_t)state.record_count,
               found ? "those of --train are taken to follow them" : "--train has no more");
    return found ? 0 : ps_job_end_stream(f->job, state.record_count + f->shortfall, err);
}

static void go_to(struct ps_ingest *f, const struct ps_position *position)
{
    uint64_t full_count = position->version * f->step_records;
    f->version = position->version;
    f->shortfall =
        full_count - PS_MIN(position->record_count + position->skipped_record_count, full_count);
}

int ps_ingest_settle(struct ps_ingest *f, struct ps_job *job, const struct ps_position *position,
                     struct ps_error *err)
{
    f->job = job;
    f->batch_size = job->pace.batch_size;
    f->step_records = job->pace.step_batches * f->batch_size;
    f->sections.read = read_pipe;
    f->sections.context = f;
    go_to(f, position);
    bool is_resumed = !f->is_within_shard;
    struct ps_location folder = stream_folder(f, err);
    if (!is_resumed && keep_schema(f, folder, err) < 0)
        return -1;
    f->spool = ps_spool_open(folder, &f->schema,
                             ps_ingest_record_number(f, f->version * f->step_records), err);
    if (!f->spool)
        return -1;
    return is_resumed ? resume(f, err) : 0;
}

static bool is_far_ahead(struct ps_ingest *f)
{
    struct ps_spool_state state = ps_spool_state(f->spool);
    uint64_t lead =
        PS_MAX(AHEAD_SIZE / PS_MAX(state.record_size, 1), AHEAD_STEPS * f->step_records);
    return state.record_count > ps_ingest_record_number(f, f->version * f->step_records) + lead;
}

static void run(void *context)
{
    struct ps_ingest *f = context;
    int found = 1;
    while (found > 0 && !f->is_closing) {
        if (is_far_ahead(f)) {
            poll(NULL, 0, GLANCE_MS);
            continue;
        }
        found = take_next(f, &f->failure);
        f->has_failed = found < 0 || (found == 0 && ps_spool_end(f->spool, &f->failure) < 0);
        f->wake(f->context);
    }
}

int ps_ingest_start(struct ps_ingest *f, void (*wake)(void *context), void *context,
                    struct ps_error *err)
{
    f->wake = wake;
    f->context = context;
    return ps_spool_state(f->spool).has_ended ? 0 : ps_thread_start(&f->thread, run, f, err);
}

/* A step is let go only when a record follows it, so the last is known for what it is. */
void ps_ingest_steer(struct ps_ingest *f, struct ps_coordinator *coordinator, bool is_pace_in_use)
{
    struct ps_spool_state state = ps_spool_state(f->spool);
    struct ps_job *job = f->job;
    struct ps_error err;
    uint64_t margin = job->options.drop_remainder ? f->batch_size : 1;
    uint64_t count = state.record_count + f->shortfall;
    if (f->has_failed)
        ps_coordinator_give_up(coordinator, &f->failure);
    else if (state.has_ended && !is_pace_in_use && job->pace.record_count != count &&
             ps_job_end_stream(job, count, &err) < 0)
        ps_coordinator_give_up(coordinator, &err);
    else if (job->pace.record_count == count)
        ps_coordinator_supply(coordinator, UINT64_MAX);
    else
        ps_coordinator_supply(coordinator, (PS_MAX(count, margin) - margin) / f->step_records);
}

/* An older checkpoint's shortfall is no larger than the present one, so this spares enough. */
static void prune(struct ps_ingest *f)
{
    struct ps_arena arena = {0};
    struct ps_versions kept;
    if (ps_run_list_at(&kept, &arena, f->config.run->folder, &(struct ps_error){0}) == 0 &&
        kept.count > 0)
        ps_spool_prune(f->spool, ps_ingest_record_number(f, kept.items[0] * f->step_records));
    ps_arena_free(&arena);
}

void ps_ingest_note(struct ps_ingest *f, const struct ps_event *event,
                    const struct ps_position *position)
{
    if (event->kind == PS_EVENT_STEP)
        f->version = event->version;
    if (event->kind == PS_EVENT_CHECKPOINT)
        prune(f);
    /* A recovery that passes over a damaged checkpoint may go back beyond a short step. */
    if (event->kind == PS_EVENT_RUNNING) {
        go_to(f, position);
        f->wake(f->context);
    }
}
