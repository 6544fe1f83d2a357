#include "monitor/status_file.h"

#include "base/json_parse.h"
#include "monitor/json_access.h"
#include "os/clock.h"

enum { STATUS_SIZE_MAX = 64 << 20, SILENT_MS = 15 * PS_STATUS_FILE_EVERY_MS };

json_t *ps_status_parse(struct ps_span text, struct ps_error *err)
{
    json_t *status = ps_json_parse(text, 0, NULL);
    uint64_t format = ps_json_get_u64(status, "format");
    if (format == PS_STATUS_FORMAT && *ps_json_get_text(status, "state"))
        return status;
    json_decref(status);
    if (format > PS_STATUS_FORMAT)
        ps_error_set(err, PS_ERROR_FAILED, "its status has format %ju, which needs a newer pskit",
                     (uintmax_t)format);
    else
        ps_error_set(err, PS_ERROR_FAILED, "that is not the status of a job");
    return NULL;
}

bool ps_status_has_ended(const json_t *status)
{
    return ps_json_has(status, "state", "done") || ps_json_has(status, "state", "stopped") ||
           ps_json_has(status, "state", "failed");
}

int ps_status_file_write(struct ps_dirfd_path run, struct ps_span text, struct ps_error *err)
{
    return ps_dirfd_path_replace(run, PS_STATUS_FILE, text, PS_UNSYNCED, err) < 0 ? -1 : 0;
}

static json_t *load(struct ps_arena *arena, const char *path, struct ps_error *err)
{
    struct ps_span text;
    if (ps_dirfd_path_read(&text, arena, ps_dirfd_path_of(path), STATUS_SIZE_MAX, err) < 0)
        return NULL;
    json_t *status = ps_status_parse(text, err);
    if (!status)
        ps_error_prefix(err, "%s", path);
    return status;
}

json_t *ps_status_file_read(const char *run, struct ps_error *err)
{
    struct ps_arena arena = {0};
    const char *path = ps_arena_print(&arena, err, "%s/" PS_STATUS_FILE, run);
    json_t *status = path && ps_path_is_file(path) ? load(&arena, path, err) : NULL;
    if (path && !status && !ps_path_is_file(path))
        ps_error_set(err, PS_ERROR_PASSING,
                     "%s has no status.json: it is not a run folder, or its job has not started",
                     run);
    ps_arena_free(&arena);
    if (status && !ps_status_has_ended(status) &&
        ps_clock_wall_ms() - 1e3 * ps_json_get_f64(status, "time") > SILENT_MS) {
        json_object_set_new(status, "state", json_string("silent"));
        json_object_set_new(status, "seconds_left", json_null());
    }
    return status;
}
