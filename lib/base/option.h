/* Option tables. One row says how an option is spelled, validated, stored and explained, so the
 * command line, job files and --help cannot disagree. A table ends with a row without a name. */
#pragma once

#include "base/settings.h"
#include "base/text.h"

enum ps_option_kind {
    PS_OPTION_FLAG,       /* bool */
    PS_OPTION_COUNT,      /* uint64_t, within low and high unless high is 0 */
    PS_OPTION_FLOAT,      /* double, within low and high */
    PS_OPTION_TEXT,       /* const char * */
    PS_OPTION_CHOICE,     /* unsigned: the position in the row's argument, "a|b|c" */
    PS_OPTION_DURATION,   /* double, in milliseconds, at least low */
    PS_OPTION_SIZE,       /* uint64_t, in bytes */
    PS_OPTION_INTERVAL,   /* struct ps_interval */
    PS_OPTION_MILESTONES, /* struct ps_milestones, at most high of them */
    PS_OPTION_LIST,       /* struct ps_texts; repeatable */
    PS_OPTION_PAIRS,      /* struct ps_settings; repeatable */
};

/* What repeating an option means, within one command line or job file. */
enum ps_option_repeat {
    PS_REPEAT_BY_KIND,        /* lists and pairs accumulate; others, and keys, have one value */
    PS_REPEAT_JOINS,          /* a text that is a list with commas */
    PS_REPEAT_JOINS_NAMES,    /* the same, but an integer is a count, and stands alone */
    PS_REPEAT_KEYS,           /* pairs in which a key may have several values */
    PS_REPEAT_KEYS_FOLD_CASE, /* pairs whose keys are the same in any letter case */
};

/* Every so many global steps, or so much time. Both are 0 for never. */
struct ps_interval {
    uint64_t steps;
    double ms;
};

/* Points in a job: each is a global step, or a percentage of the job's steps. */
struct ps_milestones {
    struct ps_milestone {
        double amount;
        bool is_percentage;
    } items[16];
    size_t count;
};

struct ps_option {
    const char *name;
    enum ps_option_kind kind;
    size_t offset;        /* of the value, in the table's struct */
    const char *argument; /* for --help; NULL for a flag */
    const char *help;
    const char *initial; /* the default, as a user would write it */
    double low, high;
    char letter;
    unsigned traits; /* the table's owner says what these mean */
    enum ps_option_repeat repeat;
};

const struct ps_option *ps_option_find(const struct ps_option *table, const char *name);

/* Checks a value and stores it in target. Texts are not copied. */
PS_MUST_CHECK int ps_option_set(const struct ps_option *option, void *target,
                                struct ps_arena *arena, const char *value, struct ps_error *err);

/* Stores the table's defaults and then the settings in target, which starts zeroed. */
PS_MUST_CHECK int ps_options_apply(const struct ps_option *table, void *target,
                                   struct ps_arena *arena, const struct ps_settings *settings,
                                   struct ps_error *err);

/* For the settings of one command line or file: joins the parts of each list with commas, drops
 * what only repeats itself, and refuses a second value for an option or for a key of its pairs.
 * Settings that the table lacks stay as they are. */
PS_MUST_CHECK int ps_options_merge_repeats(const struct ps_option *table,
                                           struct ps_settings *settings, struct ps_arena *arena,
                                           struct ps_error *err);

/* For settings that were layered over others: removes each pair whose key recurs later, so that the
 * settings mean the same and can stand in one command line or file. */
PS_MUST_CHECK int ps_options_drop_overridden_pairs(const struct ps_option *table,
                                                   struct ps_settings *settings,
                                                   struct ps_arena *arena, struct ps_error *err);

/* Whether two targets hold the same value for an option. Texts and intervals never compare equal,
 * and a list's order is ignored. */
bool ps_option_values_equal(const struct ps_option *option, const void *target, const void *other);

/* The global step of a milestone, in a job of step_count steps. */
uint64_t ps_milestone_step(struct ps_milestone milestone, uint64_t step_count);
