#include "monitor/training_history.h"

#include "base/json_parse.h"
#include "monitor/json_access.h"

#include <stdlib.h>

enum { PIECE_SIZE = 1 << 16, LINE_SIZE_MAX = 256 << 20 };

/* Each `running` event begins a segment of the log. The first pass finds how much of each segment
 * survived later rollbacks, and the second reads the surviving events. */
struct reader {
    const struct ps_file *file;
    uint64_t size, line_number;
    struct ps_buffer text; /* the bytes read but not yet handled */
    struct ps_history *history;
    uint64_t *limits; /* by segment: the lowest step that a later one resumes from */
    size_t limit_count, segment;
    double step_time; /* of the segment's last step, or NaN */
    bool has_results; /* of ps-eval */
    struct ps_error *err;
};

typedef int line_handler(struct reader *r, struct ps_span line, bool is_complete);

static int read_lines(struct reader *r, line_handler *handle)
{
    struct ps_buffer *text = &r->text;
    text->size = 0;
    r->line_number = 1;
    for (uint64_t offset = 0; offset < r->size; offset += PIECE_SIZE) {
        size_t size = PS_MIN(PIECE_SIZE, r->size - offset), start = 0;
        if (text->size > LINE_SIZE_MAX)
            return ps_fail(r->err, "%s: line %ju is over the limit of %d MiB", r->file->name,
                           (uintmax_t)r->line_number, LINE_SIZE_MAX >> 20);
        uint8_t *at = ps_buffer_extend(text, size);
        if (ps_buffer_check(text, r->err) < 0 ||
            ps_file_read_at(r->file, at, size, offset, r->err) < 0)
            return -1;
        if (offset == 0 && size >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0)
            start = 3;
        for (const uint8_t *end = at + size;; r->line_number++) {
            at = memchr(at, '\n', (size_t)(end - at));
            if (!at)
                break;
            struct ps_span line = {text->data + start, (size_t)(at - text->data) - start};
            if (handle(r, line, true) < 0)
                return -1;
            start += line.size + 1;
            at++;
        }
        text->size -= start;
        if (start > 0)
            memmove(text->data, text->data + start, text->size);
    }
    return text->size > 0 ? handle(r, ps_buffer_span(text), false) : 0;
}

static json_t *parse(struct ps_span line)
{
    return ps_json_parse(line, 0, NULL);
}

static int find_segment(struct reader *r, struct ps_span line, bool is_complete)
{
    static const char mark[] = "\"running\"";
    json_t *event = memmem(line.data, line.size, mark, strlen(mark)) ? parse(line) : NULL;
    bool is_running = ps_json_has(event, "event", "running");
    uint64_t version = ps_json_get_u64(event, "version");
    json_decref(event);
    if (!is_running)
        return 0;
    return PS_ARENA_APPEND(&r->history->arena, r->limits, r->limit_count, version, r->err);
}

static void replace_event(json_t **place, json_t *event)
{
    json_decref(*place);
    *place = json_incref(event);
}

static void note_incident(struct ps_history *h, json_t *event)
{
    if (json_array_size(h->incidents) == PS_INCIDENTS_MAX)
        json_array_remove(h->incidents, 0);
    json_array_append(h->incidents, event);
    h->incident_count++;
}

static void handle_running(struct reader *r, json_t *event)
{
    struct ps_history *h = r->history;
    h->version = ps_json_get_u64(event, "version");
    r->step_time = NAN;
    if (r->segment++ == 0)
        return;
    note_incident(h, event);
    if (h->resume_count < PS_RESUMES_MAX)
        h->resumes[h->resume_count++] = h->version;
}

static void handle_step(struct reader *r, const json_t *step, uint64_t version)
{
    static const char *const keys[PS_SERIES_THROUGHPUT] = {"loss", "accuracy", "lr", "staleness"};
    struct ps_history *h = r->history;
    double records = (double)ps_json_get_u64(step, "records"),
           seconds = ps_json_get_f64(step, "time") - r->step_time;
    for (size_t i = 0; i < PS_COUNT_OF(keys); i++) {
        double weight = i <= PS_SERIES_ACCURACY ? records : 1;
        ps_time_series_add(&h->steps[i], version, ps_json_get_f64(step, keys[i]) * weight, weight);
    }
    h->version = version;
    h->record_count += records;
    r->step_time = ps_json_get_f64(step, "time");
    if (!(seconds >= 0))
        return;
    ps_time_series_add(&h->steps[PS_SERIES_THROUGHPUT], version, records, seconds);
    h->timed_record_count += records;
    h->seconds += seconds;
}

const struct ps_time_series *ps_history_find_metric(const struct ps_history *h, const char *name)
{
    int64_t number = ps_dictionary_find(&h->metric_names, ps_text_span(name));
    return number < 0 ? NULL : h->metrics[number];
}

static int handle_evaluation(struct reader *r, json_t *score, uint64_t version)
{
    struct ps_history *h = r->history;
    const char *key;
    json_t *value;
    if (version >= ps_json_get_u64(h->score, "version"))
        replace_event(&h->score, score);
    json_object_foreach(score, key, value)
    {
        bool has_room =
            h->metric_names.count < PS_METRIC_SERIES_MAX || ps_history_find_metric(h, key);
        if (!json_is_number(value) || !ps_key_is_metric(key) || !has_room)
            continue;
        int64_t number = ps_dictionary_add(&h->metric_names, ps_text_span(key), r->err);
        if (number >= 0 && !h->metrics[number])
            h->metrics[number] = ps_arena_allocate(&h->arena, 1, sizeof **h->metrics, r->err);
        if (number < 0 || !h->metrics[number])
            return -1;
        ps_time_series_add(h->metrics[number], version, json_number_value(value), 1);
    }
    return 0;
}

static int handle_event(struct reader *r, json_t *event)
{
    static const char *const incidents[] = {"fault", "skip", "warning", "plateau", "early-stop"};
    const char *kind = ps_json_get_text(event, "event");
    struct ps_history *h = r->history;
    uint64_t version = ps_json_get_u64(event, "version");
    bool survives = r->segment >= r->limit_count || version <= r->limits[r->segment];
    h->last_time = ps_json_get_f64(event, "time");
    if (strcmp(kind, "step") == 0 && survives)
        handle_step(r, event, version);
    if (strcmp(kind, "score") == 0 && survives)
        return handle_evaluation(r, event, version);
    if (strcmp(kind, "running") == 0)
        handle_running(r, event);
    if (strcmp(kind, "start") == 0) {
        if (ps_json_get_u64(event, "format") > PS_EVENTS_FORMAT)
            return ps_fail(r->err, "%s: line %ju: format %ju needs a newer pskit", r->file->name,
                           (uintmax_t)r->line_number, (uintmax_t)ps_json_get_u64(event, "format"));
        replace_event(&h->start, event);
        replace_event(&h->end, NULL);
    }
    if (strcmp(kind, "end") == 0) {
        replace_event(&h->end, event);
        if (!ps_json_has(event, "outcome", "done"))
            note_incident(h, event);
    }
    for (size_t i = 0; i < PS_COUNT_OF(incidents); i++)
        if (strcmp(kind, incidents[i]) == 0)
            note_incident(h, event);
    return 0;
}

static int handle_result(struct reader *r, json_t *result)
{
    static const char *const other_numbers[] = {"correct", "train_loss", "rank", "members"};
    for (size_t i = 0; i < PS_COUNT_OF(other_numbers); i++)
        json_object_del(result, other_numbers[i]);
    uint64_t version = ps_json_get_u64(result, "version");
    r->history->version = PS_MAX(r->history->version, version);
    r->has_results = true;
    return handle_evaluation(r, result, version);
}

static int handle_line(struct reader *r, struct ps_span line, bool is_complete)
{
    json_t *event = parse(line);
    bool is_blank = line.size == 0 || (line.size == 1 && line.data[0] == '\r');
    int result = 0;
    if (*ps_json_get_text(event, "event")) {
        result = handle_event(r, event);
    } else if (*ps_json_get_text(event, "checkpoint") && ps_json_get_u64(event, "records") > 0) {
        result = handle_result(r, event);
    } else if (is_complete && !is_blank) {
        if (r->history->bad_line_count++ == 0)
            r->history->first_bad_line = r->line_number;
    }
    json_decref(event);
    return result;
}

static int read_twice(struct reader *r)
{
    if (read_lines(r, find_segment) < 0)
        return -1;
    for (size_t i = r->limit_count; i > 1; i--)
        r->limits[i - 2] = PS_MIN(r->limits[i - 2], r->limits[i - 1]);
    if (read_lines(r, handle_line) < 0)
        return -1;
    if (r->history->start || r->has_results)
        return 0;
    return ps_fail(r->err,
                   "%s has no `start` event: expected a job's events.jsonl, in UTF-8, or the "
                   "output of ps-eval --json",
                   r->file->name);
}

struct ps_history *ps_history_read(const struct ps_file *file, struct ps_error *err)
{
    struct ps_history *h = ps_allocate(1, sizeof *h, err);
    if (!h)
        return NULL;
    h->incidents = json_array();
    int64_t size = ps_file_size(file);
    struct reader r = {file, (uint64_t)PS_MAX(size, 0), .history = h, .step_time = NAN, .err = err};
    int result = read_twice(&r);

    ps_buffer_free(&r.text);
    if (result == 0)
        return h;
    ps_history_free(h);
    return NULL;
}

void ps_history_free(struct ps_history *h)
{
    if (!h)
        return;
    json_decref(h->start);
    json_decref(h->end);
    json_decref(h->score);
    json_decref(h->incidents);
    ps_dictionary_free(&h->metric_names);
    ps_arena_free(&h->arena);
    free(h);
}
