#include "tune/search_space.h"

#include "base/random.h"
#include "base/text.h"
#include "job/options.h"

#include <math.h>
#include <stdio.h>

static int parse_name(struct ps_search_dimension *d, char *name, struct ps_arena *arena,
                      struct ps_error *err)
{
    d->name = ps_arena_print(arena, err, "%s", name);
    if (!d->name)
        return -1;
    d->option = strsep(&name, ".");
    d->key = name;
    const struct ps_option *option = ps_option_find(ps_job_option_table, d->option);
    if (!option)
        return ps_fail_usage(err, "there is no such job option; a model's parameter is set.%s",
                             d->name);
    if (option->kind == PS_OPTION_PAIRS && (!name || !*name))
        return ps_fail_usage(err, "expected %s.KEY", d->option);
    if (option->kind != PS_OPTION_PAIRS && name)
        return ps_fail_usage(err, "--%s has no keys", d->option);
    if (strcmp(d->option, "job") == 0 || strcmp(d->option, "dir") == 0 ||
        strcmp(d->option, "pause-at") == 0)
        return ps_fail_usage(err, "the search sets that option itself");
    return 0;
}

static bool is_integer_text(const char *text)
{
    return !text[strspn(text, "+-0123456789")];
}

/* Returns whether the text is a range. A path may have two dots too. */
static bool parse_range(struct ps_search_dimension *d, const char *text)
{
    char copy[128];
    if (snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy || !strstr(copy, ".."))
        return false;
    char *high = strstr(copy, "..");
    *high = '\0';
    high += 2;
    d->is_logarithmic = ps_text_ends_with(high, ":log");
    if (d->is_logarithmic)
        *strrchr(high, ':') = '\0';
    const char *first = ps_text_trim(copy), *last = ps_text_trim(high);
    d->is_integer = is_integer_text(first) && is_integer_text(last);
    return ps_text_to_double(first, &d->low) && ps_text_to_double(last, &d->high);
}

static int parse_list(struct ps_search_dimension *d, char *rest, struct ps_arena *arena,
                      struct ps_error *err)
{
    while (rest) {
        char *value = ps_text_trim(ps_settings_split_item(&rest));
        /* A model parameter keeps its brackets. Around a job option's value, they only group
         * commas. */
        if (!d->key && *value == '[' && ps_text_ends_with(value, "]"))
            *strrchr(++value, ']') = '\0';
        if (!*value)
            return ps_fail_usage(err, "a value is empty");
        if (ps_texts_add(&d->values, arena, value, err) < 0)
            return -1;
    }
    return 0;
}

static int parse_dimension(struct ps_search_dimension *d, const char *text, struct ps_arena *arena,
                           struct ps_error *err)
{
    char *values = ps_arena_print(arena, err, "%s", text);
    if (!values)
        return -1;
    char *name = strsep(&values, "=");
    if (!values)
        return ps_fail_usage(err, "expected NAME=VALUE,VALUE or NAME=LOW..HIGH");
    if (parse_name(d, ps_text_trim(name), arena, err) < 0)
        return -1;
    if (!parse_range(d, values))
        return parse_list(d, values, arena, err);
    if (d->low >= d->high || fabs(d->low) > 1e15 || fabs(d->high) > 1e15)
        return ps_fail_usage(err, "a range must rise, within 1e15 of 0");
    if (d->is_logarithmic && d->low <= 0)
        return ps_fail_usage(err, "a range with :log must start above 0");
    return 0;
}

int ps_search_space_parse(struct ps_search_space *space, struct ps_arena *arena,
                          const struct ps_texts *texts, struct ps_error *err)
{
    *space = (struct ps_search_space){
        ps_arena_allocate(arena, texts->count, sizeof *space->dimensions, err), texts->count, 1};
    for (size_t i = 0; space->dimensions && i < texts->count; i++) {
        struct ps_search_dimension *d = &space->dimensions[i];
        if (parse_dimension(d, texts->items[i], arena, err) < 0)
            return ps_fail_prefix(err, "--vary %s", texts->items[i]);
        for (size_t k = 0; k < i; k++)
            if (strcmp(space->dimensions[k].name, d->name) == 0)
                return ps_fail_usage(err, "--vary names %s twice", d->name);
        if (__builtin_mul_overflow(space->grid_count, d->values.count, &space->grid_count))
            space->grid_count = UINT64_MAX;
    }
    return space->dimensions ? 0 : -1;
}

static const char *draw_from_range(const struct ps_search_dimension *d, uint64_t bits,
                                   struct ps_arena *arena, struct ps_error *err)
{
    double unit = (double)(bits >> 11) * 0x1p-53, high = d->is_integer ? d->high + 1 : d->high;
    double value =
        d->is_logarithmic ? d->low * pow(high / d->low, unit) : d->low + unit * (high - d->low);
    if (d->is_integer)
        return ps_arena_print(arena, err, "%.0f", fmin(floor(value), d->high));
    /* Four digits, and more where the range is narrow. */
    bool is_wide = d->is_logarithmic && high > 2 * d->low;
    double extra = is_wide ? 0 : ceil(log10(fmax(fabs(value) / (high - d->low), 1)));
    return ps_arena_print(arena, err, "%.*g", 4 + (int)fmin(extra, 13), value);
}

int ps_search_space_draw(const struct ps_search_space *space, uint64_t seed, uint64_t trial,
                         struct ps_settings *values, struct ps_arena *arena, struct ps_error *err)
{
    /* In a grid's own order, results often rise one after the other, and each would be promoted. */
    bool is_grid = space->grid_count > 0 && space->grid_count <= UINT32_MAX;
    uint64_t place =
        is_grid ? ps_random_permute(ps_random_key(seed, "grid"), space->grid_count, trial) : 0;
    for (const struct ps_search_dimension *d = space->dimensions;
         d < space->dimensions + space->count; d++) {
        uint64_t bits = is_grid ? place : ps_random_draw(ps_random_key(seed, d->name), trial);
        const char *value = d->values.count ? d->values.items[bits % d->values.count]
                                            : draw_from_range(d, bits, arena, err);
        place /= PS_MAX(d->values.count, 1);
        if (!value || ps_settings_add(values, arena, (struct ps_setting){d->name, value}, err) < 0)
            return -1;
    }
    return 0;
}

int ps_search_dimension_set(const struct ps_search_dimension *d, const char *value,
                            struct ps_settings *job, struct ps_arena *arena, struct ps_error *err)
{
    struct ps_setting setting = {
        d->option, d->key ? ps_arena_print(arena, err, "%s=%s", d->key, value) : value};
    if (!setting.value)
        return -1;
    return ps_job_settings_overlay(job, arena, &(struct ps_settings){&setting, 1}, err);
}
