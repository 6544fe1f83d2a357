#include "import/input/hive_partitions.h"

#include "schema/time_format.h"

#include "import/parse/strings.h"

#include <ctype.h>
#include <stdlib.h>

#define NULL_VALUE "__HIVE_DEFAULT_PARTITION__"

static bool is_partition(struct ps_span folder)
{
    return folder.size > 1 && folder.data[0] != '=' && memchr(folder.data, '=', folder.size);
}

/* Decodes each %XX, as in a URL, except the zero byte. */
static char *unescape(struct ps_span text, struct ps_arena *arena, struct ps_error *err)
{
    char *copy = ps_arena_copy(arena, text.data, text.size, err), *out = copy;
    for (const uint8_t *at = (uint8_t *)copy; copy && *at; at++) {
        bool is_escape = *at == '%' && isxdigit(at[1]) && isxdigit(at[2]);
        long byte = is_escape ? strtol((char[]){(char)at[1], (char)at[2], 0}, NULL, 16) : 0;
        *out++ = (char)(byte ? byte : *at);
        at += byte ? 2 : 0;
    }
    if (out)
        *out = '\0';
    return copy;
}

/* `path` is empty, or ends with a folder or a slash. */
static int add_partitions(struct ps_span path, struct ps_settings *partitions,
                          struct ps_arena *arena, struct ps_error *err)
{
    for (size_t at = 0; at < path.size;) {
        const uint8_t *start = path.data + at, *slash = memchr(start, '/', path.size - at);
        struct ps_span folder = ps_string_between(start, slash ? slash : path.data + path.size);
        at += folder.size + 1;
        if (!is_partition(folder))
            continue;
        struct ps_span key = ps_string_between(start, memchr(start, '=', folder.size));
        struct ps_setting partition = {unescape(key, arena, err),
                                       unescape(ps_string_from(folder, key.size + 1), arena, err)};
        if (!partition.key || !partition.value)
            return -1;
        if (strcmp(partition.value, NULL_VALUE) == 0)
            partition.value = "";
        if (ps_settings_add(partitions, arena, partition, err) < 0)
            return -1;
    }
    return 0;
}

/* In /home/me/lr=0.1/data/day=1/, only the day describes the table. */
static struct ps_span last_partitions(struct ps_span path)
{
    size_t start = path.size;
    while (start > 0) {
        const uint8_t *slash = memrchr(path.data, '/', start);
        struct ps_span folder = ps_string_between(slash ? slash + 1 : path.data, path.data + start);
        if (folder.size > 0 && !is_partition(folder))
            break;
        start = slash ? (size_t)(slash - path.data) : 0;
    }
    return ps_string_from(path, start);
}

int ps_hive_partitions_of(const struct ps_walk_entry *entry, struct ps_settings *partitions,
                          struct ps_arena *arena, struct ps_error *err)
{
    if (add_partitions(last_partitions(entry->root), partitions, arena, err) < 0)
        return -1;
    return add_partitions(ps_string_between(entry->path, entry->base), partitions, arena, err);
}

const char *ps_hive_time_format(const char *value)
{
    size_t size = strlen(value);
    if (strncmp(value, "20", 2) != 0 || strspn(value, "0123456789") != size ||
        (size != 8 && size != 10))
        return NULL;
    const char *pattern = size == 8 ? "%Y%m%d" : "%Y%m%d%H";
    struct ps_time_format format;
    bool is_time = ps_time_format_open(&format, pattern, &(struct ps_error){0}) == 0 &&
                   ps_time_format_read(&format, ps_text_span(value), &(int64_t){0});
    return is_time ? pattern : NULL;
}

bool ps_hive_is_job_file(struct ps_span name)
{
    return name.size > 0 && name.data[0] == '_' &&
           (ps_string_is_one_of(name, "_SUCCESS _metadata _common_metadata _temporary "
                                      "_spark_metadata _impala_insert_staging") ||
            PS_STARTS_WITH(name, "_committed_") || PS_STARTS_WITH(name, "_started_"));
}

int ps_hive_check_unversioned(const char *path, struct ps_error *err)
{
    static const struct {
        const char *log, *format;
    } known[] = {{"_delta_log", "Delta Lake"}, {".hoodie", "Hudi"}};
    for (size_t i = 0; i < PS_COUNT_OF(known); i++) {
        const char *found = strstr(path, known[i].log);
        size_t size = strlen(known[i].log);
        if (found && (found == path || found[-1] == '/') && (!found[size] || found[size] == '/'))
            return ps_fail_usage(err,
                                 "%.*s is the log of a %s table, whose folder may also hold "
                                 "deleted and replaced rows; export the table, or name its current "
                                 "files",
                                 (int)(found + size - path), path, known[i].format);
    }
    return 0;
}
