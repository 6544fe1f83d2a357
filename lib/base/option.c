#include "base/option.h"

#include <math.h>
#include <strings.h>

const struct ps_option *ps_option_find(const struct ps_option *table, const char *name)
{
    for (; table->name; table++)
        if (strcmp(table->name, name) == 0)
            return table;
    return NULL;
}

uint64_t ps_milestone_step(struct ps_milestone milestone, uint64_t step_count)
{
    return (uint64_t)(milestone.is_percentage ? round(milestone.amount / 100 * (double)step_count)
                                              : milestone.amount);
}

static bool to_choice(const char *choices, const char *value, unsigned *position)
{
    for (*position = 0;; ++*position) {
        size_t size = strcspn(choices, "|");
        if (size == strlen(value) && strncasecmp(choices, value, size) == 0)
            return true;
        if (!choices[size])
            return false;
        choices += size + 1;
    }
}

static bool to_milestone(char *word, struct ps_milestone *milestone)
{
    milestone->is_percentage = ps_text_ends_with(word, "%");
    if (milestone->is_percentage)
        word[strlen(word) - 1] = '\0';
    if (!ps_text_to_double(ps_text_trim(word), &milestone->amount) || milestone->amount < 0)
        return false;
    if (milestone->is_percentage)
        return milestone->amount <= 100;
    return milestone->amount == floor(milestone->amount) && milestone->amount <= 1e15;
}

static bool to_milestones(const char *value, size_t count_max, struct ps_milestones *milestones)
{
    char copy[512];
    if (strlen(value) >= sizeof copy)
        return false;
    memcpy(copy, value, strlen(value) + 1);
    milestones->count = 0;
    for (char *rest = copy; rest; milestones->count++)
        if (milestones->count == count_max ||
            !to_milestone(ps_text_trim(strsep(&rest, ",")), &milestones->items[milestones->count]))
            return false;
    return true;
}

/* On failure the error says what was expected. */
static int set_single(const struct ps_option *option, void *member, const char *value,
                      struct ps_error *err)
{
    double *number = member;
    uint64_t *count = member;
    unsigned position;
    struct ps_interval *interval = member;
    switch (option->kind) {
    case PS_OPTION_FLAG:
        if (!to_choice("false|true|no|yes|off|on|0|1", value, &position))
            return ps_fail_usage(err, "true or false");
        *(bool *)member = position % 2;
        return 0;
    case PS_OPTION_COUNT:
        if (ps_text_to_u64(value, count) && (double)*count >= option->low &&
            (option->high == 0 || (double)*count <= option->high))
            return 0;
        if (option->high == 0)
            return ps_fail_usage(err, "a whole number from %.0f up", option->low);
        return ps_fail_usage(err, "a whole number from %.0f to %.0f", option->low, option->high);
    case PS_OPTION_FLOAT:
        if (ps_text_to_double(value, number) && *number >= option->low && *number <= option->high)
            return 0;
        return ps_fail_usage(err, "a number from %g to %g, with a decimal point", option->low,
                             option->high);
    case PS_OPTION_CHOICE:
        if (to_choice(option->argument, value, member))
            return 0;
        return ps_fail_usage(err, "one of %s", option->argument);
    case PS_OPTION_DURATION:
        if (ps_text_to_duration(value, number) && *number >= option->low)
            return 0;
        return ps_fail_usage(err, "a time of at least %gms with its unit, such as 30s or 10m",
                             option->low);
    case PS_OPTION_SIZE:
        if (ps_text_to_size(value, member))
            return 0;
        return ps_fail_usage(err, "a size with its unit, such as 512MiB or 2GB, or 0");
    case PS_OPTION_INTERVAL:
        *interval = (struct ps_interval){0};
        if (strcmp(value, "never") == 0 || ps_text_to_u64(value, &interval->steps) ||
            ps_text_to_duration(value, &interval->ms))
            return 0;
        return ps_fail_usage(err, "a number of steps, a time such as 30s, or never");
    case PS_OPTION_MILESTONES:
        if (to_milestones(value, (size_t)option->high, member))
            return 0;
        return ps_fail_usage(err, "a whole number of steps or a percentage such as 25%%%s",
                             option->high > 1 ? ", or up to 16 of them with commas" : "");
    default:
        *(const char **)member = value;
        return 0;
    }
}

int ps_option_set(const struct ps_option *option, void *target, struct ps_arena *arena,
                  const char *value, struct ps_error *err)
{
    void *member = (char *)target + option->offset;
    if (!*value)
        return ps_fail_usage(err, "the value is empty");
    if (option->kind == PS_OPTION_LIST)
        return ps_texts_add(member, arena, value, err);
    if (option->kind == PS_OPTION_PAIRS)
        return ps_settings_parse_pairs(member, arena, value, err);
    if (set_single(option, member, value, err) < 0)
        return ps_fail_usage(err, "expected %s, not `%s`", err->text, value);
    return 0;
}

static int fail_in_setting(const struct ps_setting *item, struct ps_error *err)
{
    return item->origin ? ps_fail_prefix(err, "%s: %s", item->origin, item->key)
                        : ps_fail_prefix(err, "--%s", item->key);
}

int ps_options_apply(const struct ps_option *table, void *target, struct ps_arena *arena,
                     const struct ps_settings *settings, struct ps_error *err)
{
    for (const struct ps_option *option = table; option->name; option++)
        if (option->initial && ps_option_set(option, target, arena, option->initial, err) < 0)
            return -1;
    for (size_t i = 0; i < settings->count; i++) {
        const struct ps_setting *item = &settings->items[i];
        const struct ps_option *option = ps_option_find(table, item->key);
        int result = option ? ps_option_set(option, target, arena, item->value, err)
                            : ps_fail_usage(err, "there is no such option");
        if (result < 0)
            return fail_in_setting(item, err);
    }
    return 0;
}

/* Checks the pairs of one setting against each other, and those of the option's earlier ones. */
static int check_pairs(const struct ps_option *option, const struct ps_settings *earlier,
                       const struct ps_setting *item, struct ps_arena *arena, struct ps_error *err)
{
    struct ps_settings pairs = {0};
    for (size_t i = 0; i < earlier->count; i++)
        if (strcmp(earlier->items[i].key, item->key) == 0 &&
            ps_settings_parse_pairs(&pairs, arena, earlier->items[i].value, err) < 0)
            return -1;
    size_t earlier_count = pairs.count;
    if (ps_settings_parse_pairs(&pairs, arena, item->value, err) < 0)
        return -1;

    int (*compare)(const char *, const char *) =
        option->repeat == PS_REPEAT_KEYS_FOLD_CASE ? strcasecmp : strcmp;
    for (size_t i = earlier_count; i < pairs.count; i++) {
        const struct ps_setting *pair = &pairs.items[i];
        for (const struct ps_setting *other = pairs.items; other < pair; other++)
            if (compare(other->key, pair->key) == 0 && strcmp(other->value, pair->value) != 0)
                return ps_fail_usage(err, "%s is given twice, as `%s` and as `%s`", pair->key,
                                     other->value, pair->value);
    }
    return 0;
}

static bool can_join(const struct ps_option *option, const char *first, const char *second)
{
    uint64_t count;
    if (option->repeat == PS_REPEAT_JOINS_NAMES)
        return !ps_text_to_u64(first, &count) && !ps_text_to_u64(second, &count);
    return option->repeat == PS_REPEAT_JOINS ||
           (option->kind == PS_OPTION_MILESTONES && option->high > 1);
}

static int merge_values(const struct ps_option *option, struct ps_setting *first,
                        const struct ps_setting *second, struct ps_arena *arena,
                        struct ps_error *err)
{
    if (strcmp(first->value, second->value) == 0)
        return 0;
    if (can_join(option, first->value, second->value)) {
        first->value = ps_arena_print(arena, err, "%s,%s", first->value, second->value);
        return first->value ? 0 : -1;
    }
    if (second->origin)
        return ps_fail_usage(err, "%s: %s has another value at %s", second->origin, second->key,
                             first->origin);
    return ps_fail_usage(err, "--%s is given twice, as `%s` and as `%s`, and takes one value",
                         second->key, first->value, second->value);
}

static struct ps_setting *find_first(const struct ps_settings *settings, const char *key)
{
    for (size_t i = 0; i < settings->count; i++)
        if (strcmp(settings->items[i].key, key) == 0)
            return &settings->items[i];
    return NULL;
}

int ps_options_merge_repeats(const struct ps_option *table, struct ps_settings *settings,
                             struct ps_arena *arena, struct ps_error *err)
{
    struct ps_settings merged = {0};
    for (size_t i = 0; i < settings->count; i++) {
        const struct ps_setting *item = &settings->items[i];
        const struct ps_option *option = ps_option_find(table, item->key);
        if (option && !*item->value) {
            ps_error_set(err, PS_ERROR_USAGE, "the value is empty");
            return fail_in_setting(item, err);
        }
        bool has_pairs = option && option->kind == PS_OPTION_PAIRS;
        if (has_pairs && option->repeat != PS_REPEAT_KEYS &&
            check_pairs(option, &merged, item, arena, err) < 0)
            return fail_in_setting(item, err);
        bool is_single = option && !has_pairs && option->kind != PS_OPTION_LIST;
        struct ps_setting *first = is_single ? find_first(&merged, item->key) : NULL;
        int result = first ? merge_values(option, first, item, arena, err)
                           : ps_settings_add(&merged, arena, *item, err);
        if (result < 0)
            return -1;
    }
    *settings = merged;
    return 0;
}

/* Removes from the setting the pairs whose keys are in `later`, and adds its other pairs to
 * `later`. The setting's value becomes NULL if no pair is left. */
static int keep_new_pairs(struct ps_setting *item, struct ps_settings *later,
                          struct ps_arena *arena, struct ps_error *err)
{
    struct ps_settings pairs = {0};
    if (ps_settings_parse_pairs(&pairs, arena, item->value, err) < 0)
        return fail_in_setting(item, err);
    size_t later_count = later->count;
    const char *kept = NULL;
    for (size_t i = pairs.count; i-- > 0;) {
        struct ps_setting pair = pairs.items[i];
        if (ps_settings_find(later, pair.key))
            continue;
        kept = ps_arena_print(arena, err, "%s=%s%s%s", pair.key, pair.value, kept ? "," : "",
                              kept ? kept : "");
        if (!kept || ps_settings_add(later, arena, pair, err) < 0)
            return -1;
    }
    if (later->count - later_count < pairs.count)
        item->value = kept;
    return 0;
}

int ps_options_drop_overridden_pairs(const struct ps_option *table, struct ps_settings *settings,
                                     struct ps_arena *arena, struct ps_error *err)
{
    for (const struct ps_option *option = table; option->name; option++) {
        struct ps_settings later = {0};
        for (size_t i = settings->count; option->kind == PS_OPTION_PAIRS && i-- > 0;) {
            struct ps_setting *item = &settings->items[i];
            if (strcmp(item->key, option->name) != 0)
                continue;
            if (keep_new_pairs(item, &later, arena, err) < 0)
                return -1;
            if (!item->value)
                memmove(item, item + 1, (--settings->count - i) * sizeof *item);
        }
    }
    return 0;
}

static bool milestones_equal(const struct ps_milestones *a, const struct ps_milestones *b)
{
    for (size_t i = 0; i < a->count; i++)
        if (a->items[i].amount != b->items[i].amount ||
            a->items[i].is_percentage != b->items[i].is_percentage)
            return false;
    return a->count == b->count;
}

static bool pairs_within(const struct ps_settings *a, const struct ps_settings *b)
{
    for (size_t i = 0; i < a->count; i++) {
        const char *other = ps_settings_find(b, a->items[i].key);
        if (!other || strcmp(other, ps_settings_find(a, a->items[i].key)) != 0)
            return false;
    }
    return true;
}

static bool texts_within(const struct ps_texts *a, const struct ps_texts *b)
{
    for (size_t i = 0; i < a->count; i++)
        if (!ps_texts_has(b, a->items[i]))
            return false;
    return true;
}

bool ps_option_values_equal(const struct ps_option *option, const void *target, const void *other)
{
    const void *a = (const char *)target + option->offset;
    const void *b = (const char *)other + option->offset;
    switch (option->kind) {
    case PS_OPTION_FLAG:
        return *(const bool *)a == *(const bool *)b;
    case PS_OPTION_CHOICE:
        return *(const unsigned *)a == *(const unsigned *)b;
    case PS_OPTION_COUNT:
    case PS_OPTION_SIZE:
        return *(const uint64_t *)a == *(const uint64_t *)b;
    case PS_OPTION_FLOAT:
    case PS_OPTION_DURATION:
        return *(const double *)a == *(const double *)b;
    case PS_OPTION_MILESTONES:
        return milestones_equal(a, b);
    case PS_OPTION_PAIRS:
        return pairs_within(a, b) && pairs_within(b, a);
    case PS_OPTION_LIST:
        return texts_within(a, b) && texts_within(b, a);
    default:
        return false;
    }
}
