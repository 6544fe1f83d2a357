/* "Did you mean": finds the option that is nearest to a mistyped one. */
#include "internal.h"

#include "job/options.h"

enum { NAME_SIZE_MAX = 64, EDITS_MAX = 2 };

/* Levenshtein's distance; `typed` is shorter than NAME_SIZE_MAX. */
static size_t count_edits(const char *typed, size_t size, const char *name)
{
    size_t row[NAME_SIZE_MAX];
    for (size_t i = 0; i <= size; i++)
        row[i] = i;
    for (; *name; name++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= size; i++) {
            size_t replaced = typed[i - 1] == *name ? diagonal : diagonal + 1;
            diagonal = row[i];
            row[i] = PS_MIN(replaced, PS_MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[size];
}

static bool is_swapped(const char *typed, size_t size, const char *name)
{
    size_t i = 0;
    while (i < size && typed[i] == name[i])
        i++;
    return strlen(name) == size && i + 1 < size && typed[i] == name[i + 1] &&
           typed[i + 1] == name[i] && memcmp(typed + i + 2, name + i + 2, size - i - 2) == 0;
}

/* SIZE_MAX if the name is too far. A name with a suffix, such as --batch-size, counts as near. */
static size_t distance_of(const char *typed, size_t size, const char *name)
{
    size_t name_size = strlen(name), edit_count = count_edits(typed, size, name);
    if (is_swapped(typed, size, name))
        return 0;
    if (edit_count <= EDITS_MAX && 2 * edit_count < size)
        return edit_count;
    bool has_name = size > name_size && strncmp(typed, name, name_size) == 0;
    return has_name && strchr("-_", typed[name_size]) ? EDITS_MAX + size - name_size : SIZE_MAX;
}

static const char *find_nearest(const struct cli *cli, const char *typed, size_t size)
{
    const struct ps_option *const tables[] = {cli->table, ps_job_option_table};
    const char *nearest = NULL;
    size_t least = SIZE_MAX, table_count = cli->command->takes_job ? 2 : 1;
    for (size_t t = 0; t < table_count; t++) {
        for (const struct ps_option *option = tables[t]; option->name; option++) {
            size_t distance = distance_of(typed, size, option->name);
            if (distance < least) {
                least = distance;
                nearest = option->name;
            }
        }
    }
    return nearest;
}

int cli_refuse_option(struct cli *cli, const char *word)
{
    size_t size = strcspn(word, "="), dash_count = strspn(word, "-");
    const char *nearest =
        size < NAME_SIZE_MAX ? find_nearest(cli, word + dash_count, size - dash_count) : NULL;
    ps_error_set(&cli->err, PS_ERROR_USAGE, "there is no option %.*s", (int)size, word);
    if (nearest)
        ps_error_append(&cli->err, "; did you mean --%s?", nearest);
    return -1;
}
