#include "monitor/past_events.h"

#include "base/json_parse.h"
#include "monitor/json_access.h"

#include <stdio.h>
#include <stdlib.h>

/* Nearly all lines are steps, which are not worth parsing, so callers look for a name first. */
struct reader {
    FILE *file;
    char *line;
    size_t capacity;
};

static struct reader open_reader(struct ps_dirfd_path run)
{
    struct ps_arena arena = {0};
    struct ps_error ignored;
    struct ps_file events;
    struct reader reader = {0};
    if (ps_dirfd_path_open(&events, ps_dirfd_path_join(run, &arena, &ignored, PS_EVENTS_FILE),
                           O_RDONLY, &ignored) == 0)
        reader.file = fdopen(events.descriptor, "r");
    if (!reader.file)
        ps_file_close(&events);
    ps_arena_free(&arena);
    return reader;
}

static bool read_line(struct reader *reader)
{
    return reader->file && getline(&reader->line, &reader->capacity, reader->file) > 0;
}

static void close_reader(struct reader *reader)
{
    free(reader->line);
    if (reader->file)
        fclose(reader->file);
}

#define EVENT(name) "\"event\": \"" name "\""

json_t *ps_past_first_options(struct ps_dirfd_path run)
{
    struct reader reader = open_reader(run);
    json_t *options = NULL;
    while (read_line(&reader) && !strstr(reader.line, EVENT("checkpoint"))) {
        if (!strstr(reader.line, EVENT("start")))
            continue;
        json_t *event = ps_json_parse(ps_text_span(reader.line), 0, NULL);
        json_decref(options);
        options = json_incref(json_object_get(event, "options"));
        json_decref(event);
    }
    close_reader(&reader);
    return options;
}

bool ps_past_ends_in_crash(struct ps_dirfd_path run)
{
    struct reader reader = open_reader(run);
    bool is_under_way = false, has_last_line = !reader.file;
    /* Only the last line matters, but a confusion matrix can make it megabytes long. */
    for (off_t tail_size = 1 << 16; !has_last_line; tail_size *= 16) {
        has_last_line = fseeko(reader.file, -tail_size, SEEK_END) < 0;
        if (has_last_line)
            rewind(reader.file);
        for (size_t count = 0; read_line(&reader); count++) {
            is_under_way = !strstr(reader.line, EVENT("end"));
            has_last_line |= count > 0;
        }
    }
    close_reader(&reader);
    return is_under_way;
}

bool ps_past_has_sidecar_result(struct ps_dirfd_path run, uint64_t version)
{
    struct reader reader = open_reader(run);
    bool is_evaluated = false;
    while (read_line(&reader)) {
        if (!strstr(reader.line, "\"side-car\"") && !strstr(reader.line, "\"running\""))
            continue;
        json_t *event = ps_json_parse(ps_text_span(reader.line), 0, NULL);
        uint64_t event_step = ps_json_get_u64(event, "version");
        if (ps_json_has(event, "event", "running"))
            is_evaluated &= event_step >= version;
        else if (ps_json_has(event, "event", "score") && ps_json_has(event, "who", "side-car"))
            is_evaluated |= event_step == version;
        json_decref(event);
    }
    close_reader(&reader);
    return is_evaluated;
}
