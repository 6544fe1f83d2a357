#include "monitor/tensorboard.h"

#include "base/crc32c.h"
#include "convert/protobuf_write.h"
#include "monitor/json_access.h"
#include "os/clock.h"

#include <fcntl.h>
#include <stdlib.h>

/* Field numbers in TensorFlow's event.proto and summary.proto. */
enum { EVENT_TIME = 1, EVENT_STEP = 2, EVENT_FILE_VERSION = 3, EVENT_SUMMARY = 5 };
enum { EVENT_SESSION_LOG = 7, SESSION_STATUS = 1 };
enum { SUMMARY_VALUE = 1, VALUE_TAG = 1, VALUE_FLOAT = 2 };

enum { SESSION_START = 1, FLUSH_SECONDS = 1 };

#define FILE_VERSION "brain.Event:2"
#define NAME_START "events.out.tfevents."

static void put_checked(struct ps_buffer *buffer, struct ps_span bytes)
{
    ps_put_bytes(buffer, bytes.data, bytes.size);
    ps_put_u32(buffer, ps_crc32c_masked(bytes));
}

/* Appends an Event as a TFRecord. `content` is the value of `field`, and is freed. */
static void add_event(struct ps_tensorboard *w, double time, uint64_t step, unsigned field,
                      struct ps_buffer *content)
{
    struct ps_buffer event = {0};
    ps_protobuf_put_double(&event, EVENT_TIME, time);
    ps_protobuf_put_integer(&event, EVENT_STEP, step);
    ps_protobuf_put_message(&event, field, content, 0);
    uint8_t size[8];
    ps_store_integer(size, event.size, sizeof size);
    put_checked(&w->pending, (struct ps_span){size, sizeof size});
    put_checked(&w->pending, ps_buffer_span(&event));
    w->pending.failed |= event.failed;
    ps_buffer_free(&event);
}

static void add_scalar(struct ps_buffer *summary, const char *group, const char *name,
                       double number)
{
    struct ps_buffer value = {0};
    ps_protobuf_put_length(&value, VALUE_TAG, strlen(group) + strlen(name));
    ps_put_bytes(&value, group, strlen(group));
    ps_put_bytes(&value, name, strlen(name));
    ps_protobuf_put_float(&value, VALUE_FLOAT, (float)number);
    ps_protobuf_put_message(summary, SUMMARY_VALUE, &value, 0);
}

static int flush(struct ps_tensorboard *w, double time, struct ps_error *err)
{
    w->flushed_at = time;
    if (ps_file_flush_buffer(&w->file, &w->pending, 0, err) == 0)
        return 0;
    ps_tensorboard_close(w);
    return -1;
}

int ps_tensorboard_open(struct ps_tensorboard *w, struct ps_arena *arena,
                        struct ps_dirfd_path folder, struct ps_error *err)
{
    double time = ps_clock_wall_ms() / 1e3;
    /* TensorBoard reads a folder's files in the order of their names, and a job may resume within a
     * second, or on a machine whose clock is behind. */
    struct ps_texts names = {0};
    if (ps_dirfd_path_list(&names, arena, folder, err) < 0)
        return -1;
    uintmax_t seconds = (uintmax_t)time;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (strncmp(name, NAME_START, strlen(NAME_START)) == 0)
            seconds = PS_MAX(seconds, strtoull(name + strlen(NAME_START), NULL, 10) + 1);
    }
    struct ps_dirfd_path file =
        ps_dirfd_path_join(folder, arena, err, NAME_START "%010ju.pskit", seconds);
    if (ps_dirfd_path_open(&w->file, file, O_WRONLY | O_CREAT | O_EXCL, err) < 0)
        return -1;
    struct ps_buffer version = {0};
    ps_put_bytes(&version, FILE_VERSION, strlen(FILE_VERSION));
    add_event(w, time, 0, EVENT_FILE_VERSION, &version);
    return flush(w, time, err);
}

static void add_throughput(struct ps_tensorboard *w, struct ps_buffer *summary, const json_t *step,
                           double time)
{
    w->record_count += ps_json_get_u64(step, "records");
    if (w->counted_at > 0 && time - w->counted_at < FLUSH_SECONDS)
        return;
    if (w->counted_at > 0)
        add_scalar(summary, "train/", "records_per_second",
                   (double)w->record_count / (time - w->counted_at));
    w->counted_at = time;
    w->record_count = 0;
}

static void add_scalars(struct ps_tensorboard *w, json_t *event, const char *group, double time)
{
    const char *key;
    json_t *value;
    struct ps_buffer summary = {0};
    json_object_foreach(event, key, value)
    {
        if (json_is_number(value) && ps_key_is_metric(key))
            add_scalar(&summary, group, key, json_number_value(value));
    }
    if (ps_json_has(event, "event", "step"))
        add_throughput(w, &summary, event, time);
    add_event(w, time, ps_json_get_u64(event, "version"), EVENT_SUMMARY, &summary);
}

int ps_tensorboard_add_event(struct ps_tensorboard *w, json_t *event, struct ps_error *err)
{
    if (w->file.descriptor < 0)
        return 0;
    double time = ps_json_get_f64(event, "time");
    if (ps_json_has(event, "event", "step")) {
        add_scalars(w, event, "train/", time);
        if (fabs(time - w->flushed_at) < FLUSH_SECONDS)
            return 0;
    } else if (ps_json_has(event, "event", "epoch")) {
        add_scalars(w, event, "epoch/", time);
    } else if (ps_json_has(event, "event", "score")) {
        add_scalars(w, event, ps_json_has(event, "who", "side-car") ? "side-car/" : "valid/", time);
    } else if (ps_json_has(event, "event", "running")) {
        /* TensorBoard drops every point from the step of a SessionLog.START on, as a rollback
         * requires. */
        struct ps_buffer start = {0};
        ps_protobuf_put_integer(&start, SESSION_STATUS, SESSION_START);
        add_event(w, time, ps_json_get_u64(event, "version") + 1, EVENT_SESSION_LOG, &start);
        w->counted_at = 0;
    }
    return w->pending.size > 0 || w->pending.failed ? flush(w, time, err) : 0;
}

void ps_tensorboard_close(struct ps_tensorboard *w)
{
    ps_file_close(&w->file);
    ps_buffer_free(&w->pending);
}
