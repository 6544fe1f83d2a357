/* ps-ckpt info --history: the events in the run's log that led up to a checkpoint. */
#include "commands.h"

#include "base/json_parse.h"
#include "monitor/json_access.h"
#include "monitor/past_events.h"

#include <stdlib.h>
#include <time.h>

static bool is_wanted(const json_t *event, uint64_t version)
{
    const char *kinds = "running epoch score best plateau early-stop skip end";
    return cli_list_find(kinds, ps_json_get_text(event, "event")) &&
           ps_json_get_u64(event, "version") <= version;
}

static void print_event(json_t *event)
{
    char moment[32] = "";
    double since_1970 = ps_json_get_f64(event, "time");
    time_t seconds = since_1970 > 0 && since_1970 < 1e11 ? (time_t)since_1970 : 0;
    struct tm parts;
    if (gmtime_r(&seconds, &parts))
        strftime(moment, sizeof moment, "%Y-%m-%dT%H:%M:%SZ", &parts);
    printf("history    %s %9ju %s", moment, (uintmax_t)ps_json_get_u64(event, "version"),
           ps_json_get_text(event, "event"));
    const char *key, *separator = ": ";
    json_t *value;
    json_object_foreach(event, key, value)
    {
        if (cli_list_find("time event version", key) ||
            !(json_is_number(value) || json_is_string(value)))
            continue;
        cli_print("%s%s ", separator, key);
        if (json_is_string(value))
            cli_print("%s", json_string_value(value));
        else
            printf(json_is_integer(value) ? "%.0f" : "%.4g", json_number_value(value));
        separator = ", ";
    }
    printf("\n");
}

int ckpt_history(struct cli *cli, const struct ps_checkpoint *checkpoint, json_t *array)
{
    const char *folder = ps_checkpoint_path(checkpoint);
    const char *path = ps_arena_print(&cli->arena, &cli->err, "%s/../" PS_EVENTS_FILE, folder);
    if (!path)
        return -1;
    if (!ps_path_is_folder(folder) || !ps_path_exists(path)) {
        ps_log_printf(&cli->log, PS_LOG_NOTE, "there is no history: only a run folder keeps one");
        return 0;
    }
    FILE *file = fopen(path, "re");
    if (!file)
        return ps_fail_errno(&cli->err, "%s", path);
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        /* Nearly all events are steps. A line that is not valid JSON was cut off by a crash. */
        json_t *event =
            strstr(line, "\"event\": \"step\"") ? NULL : ps_json_parse(ps_text_span(line), 0, NULL);
        bool is_shown = is_wanted(event, ps_checkpoint_manifest(checkpoint)->version);
        if (is_shown && array)
            json_array_append(array, event);
        else if (is_shown)
            print_event(event);
        json_decref(event);
    }
    int result = ferror(file) ? ps_fail_errno(&cli->err, "cannot read %s", path) : 0;
    free(line);
    fclose(file);
    return result;
}
