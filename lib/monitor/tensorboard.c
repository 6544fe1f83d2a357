#include "monitor/tensorboard.h"

#include "base/crc32c.h"
#include "monitor/json_access.h"
#include "os/clock.h"

#include <fcntl.h>
#include <stdlib.h>

/* Protobuf's keys: a field's number times 8, plus its wire type. */
enum {
    EVENT_TIME = 1 << 3 | 1,
    EVENT_STEP = 2 << 3,
    EVENT_FILE_VERSION = 3 << 3 | 2,
    EVENT_SUMMARY = 5 << 3 | 2,
    EVENT_SESSION_LOG = 7 << 3 | 2,
    SESSION_STATUS = 1 << 3,
    SUMMARY_VALUE = 1 << 3 | 2,
    VALUE_TAG = 1 << 3 | 2,
    VALUE_FLOAT = 2 << 3 | 5,
};

enum { SESSION_START = 1, FLUSH_SECONDS = 1 };

#define NAME_START "events.out.tfevents."

static void put_field(struct ps_buffer *buffer, uint8_t key, uint64_t varint)
{
    ps_put_u8(buffer, key);
    for (; varint >= 0x80; varint >>= 7)
        ps_put_u8(buffer, (varint & 0x7f) | 0x80);
    ps_put_u8(buffer, varint);
}

static void put_checked(struct ps_buffer *buffer, struct ps_span bytes)
{
    ps_put_bytes(buffer, bytes.data, bytes.size);
    ps_put_u32(buffer, ps_crc32c_masked(bytes));
}

static void add_event(struct ps_tensorboard *b, double time, uint64_t step, uint8_t key,
                      struct ps_span content)
{
    b->event.size = 0;
    ps_put_u8(&b->event, EVENT_TIME);
    ps_put_f64(&b->event, time);
    put_field(&b->event, EVENT_STEP, step);
    put_field(&b->event, key, content.size);
    ps_put_bytes(&b->event, content.data, content.size);
    uint8_t size[8];
    ps_store_integer(size, b->event.size, sizeof size);
    put_checked(&b->pending, (struct ps_span){size, sizeof size});
    put_checked(&b->pending, ps_buffer_span(&b->event));
}

static void add_scalar(struct ps_tensorboard *b, const char *group, const char *name, double value)
{
    size_t tag_size = strlen(group) + strlen(name); /* below 2^14, as names are short */
    float narrow = (float)value;
    put_field(&b->summary, SUMMARY_VALUE, tag_size + (tag_size < 0x80 ? 2 : 3) + 1 + sizeof narrow);
    put_field(&b->summary, VALUE_TAG, tag_size);
    ps_put_bytes(&b->summary, group, strlen(group));
    ps_put_bytes(&b->summary, name, strlen(name));
    ps_put_u8(&b->summary, VALUE_FLOAT);
    ps_put_bytes(&b->summary, &narrow, sizeof narrow);
}

static int flush(struct ps_tensorboard *b, double time, struct ps_error *err)
{
    b->pending.failed |= b->event.failed || b->summary.failed;
    if (ps_buffer_check(&b->pending, err) < 0 ||
        ps_file_write(&b->file, b->pending.data, b->pending.size, err) < 0) {
        ps_tensorboard_close(b);
        return -1;
    }
    b->pending.size = 0;
    b->flushed_at = time;
    return 0;
}

/* TensorBoard reads a folder's files in the order of their names, and a job may resume within a
 * second, or on a machine whose clock is behind. */
static int open_file(struct ps_tensorboard *b, struct ps_arena *arena, struct ps_location folder,
                     double time, struct ps_error *err)
{
    struct ps_texts names = {0};
    if (ps_location_list(&names, arena, folder, err) < 0)
        return -1;
    uintmax_t seconds = (uintmax_t)time;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (strncmp(name, NAME_START, strlen(NAME_START)) == 0)
            seconds = PS_MAX(seconds, strtoull(name + strlen(NAME_START), NULL, 10) + 1);
    }
    struct ps_location file =
        ps_location_in(folder, arena, err, NAME_START "%010ju.pskit", seconds);
    return ps_location_open(&b->file, file, O_WRONLY | O_CREAT | O_EXCL, err);
}

int ps_tensorboard_open(struct ps_tensorboard *b, struct ps_arena *arena, struct ps_location folder,
                        struct ps_error *err)
{
    double time = ps_clock_wall_ms() / 1e3;
    if (open_file(b, arena, folder, time, err) < 0)
        return -1;
    add_event(b, time, 0, EVENT_FILE_VERSION, ps_text_span("brain.Event:2"));
    return flush(b, time, err);
}

static void add_rate(struct ps_tensorboard *b, const json_t *step, double time)
{
    b->record_count += ps_count_in(step, "records");
    if (b->counted_at > 0 && time - b->counted_at < FLUSH_SECONDS)
        return;
    if (b->counted_at > 0)
        add_scalar(b, "train/", "records_per_second",
                   (double)b->record_count / (time - b->counted_at));
    b->counted_at = time;
    b->record_count = 0;
}

static void add_scalars(struct ps_tensorboard *b, json_t *event, const char *group, double time)
{
    const char *key;
    json_t *value;
    b->summary.size = 0;
    json_object_foreach(event, key, value)
    {
        if (json_is_number(value) && ps_is_metric(key))
            add_scalar(b, group, key, json_number_value(value));
    }
    if (ps_says(event, "event", "step"))
        add_rate(b, event, time);
    add_event(b, time, ps_count_in(event, "version"), EVENT_SUMMARY, ps_buffer_span(&b->summary));
}

int ps_tensorboard_note(struct ps_tensorboard *b, json_t *event, struct ps_error *err)
{
    if (b->file.descriptor < 0)
        return 0;
    double time = ps_real_in(event, "time");
    if (ps_says(event, "event", "step")) {
        add_scalars(b, event, "train/", time);
        if (fabs(time - b->flushed_at) < FLUSH_SECONDS)
            return 0;
    } else if (ps_says(event, "event", "epoch")) {
        add_scalars(b, event, "epoch/", time);
    } else if (ps_says(event, "event", "score")) {
        add_scalars(b, event, ps_says(event, "who", "side-car") ? "side-car/" : "valid/", time);
    } else if (ps_says(event, "event", "running")) {
        /* This drops every point from its step on. */
        static const uint8_t start[] = {SESSION_STATUS, SESSION_START};
        add_event(b, time, ps_count_in(event, "version") + 1, EVENT_SESSION_LOG,
                  (struct ps_span){start, sizeof start});
        b->counted_at = 0;
    }
    return b->pending.size > 0 || b->pending.failed ? flush(b, time, err) : 0;
}

void ps_tensorboard_close(struct ps_tensorboard *b)
{
    ps_file_close(&b->file);
    ps_buffer_free(&b->pending);
    ps_buffer_free(&b->event);
    ps_buffer_free(&b->summary);
}
