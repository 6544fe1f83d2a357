#include "job/table_options.h"

#include "embedding/table.h"

#define AT(member) offsetof(struct ps_table_config, member)

static const struct ps_option keys[] = {
    {"optimizer", PS_OPTION_CHOICE, AT(optimizer), PS_ROW_OPTIMIZERS},
    {"lr", PS_OPTION_FLOAT, AT(lr), .high = 1e30, .traits = PS_OF_OPTIMIZER},
    {"lr-factor", PS_OPTION_FLOAT, AT(lr_factor), .high = 1e6},
    {"weight-decay", PS_OPTION_FLOAT, AT(weight_decay), .high = 1e6, .traits = PS_OF_OPTIMIZER},
    {"l1", PS_OPTION_FLOAT, AT(l1), .high = 1e6, .traits = PS_OF_OPTIMIZER},
    {"l2", PS_OPTION_FLOAT, AT(l2), .high = 1e6, .traits = PS_OF_OPTIMIZER},
    {"beta1", PS_OPTION_FLOAT, AT(beta1), .high = 0.999999, .traits = PS_OF_OPTIMIZER},
    {"beta2", PS_OPTION_FLOAT, AT(beta2), .high = 0.999999, .traits = PS_OF_OPTIMIZER},
    {"epsilon", PS_OPTION_FLOAT, AT(epsilon), .low = 1e-30, .high = 1e6, .traits = PS_OF_OPTIMIZER},
    {"damping", PS_OPTION_FLOAT, AT(damping), .high = 1e24},
    {"admit-after", PS_OPTION_COUNT, AT(admit_after), .low = 1, .high = 1e9},
    {"evict-after", PS_OPTION_COUNT, AT(evict_after), .high = 4e9},
    {"memory", PS_OPTION_SIZE, AT(memory_size)},
    {"when-full", PS_OPTION_CHOICE, AT(when_full), PS_WHEN_FULL},
    {0},
};

/* A pair's key is [NAME.]KEY. Gives NULL for an unknown KEY. */
static const struct ps_option *option_of(const char *key)
{
    const char *dot = strrchr(key, '.');
    return ps_option_find(keys, dot ? dot + 1 : key);
}

static bool is_for_table(const char *key, const char *table)
{
    const char *dot = strrchr(key, '.');
    return !dot ||
           ps_name_is_in_scope(table, (struct ps_span){(const uint8_t *)key, (size_t)(dot - key)});
}

/* Without a name, `memory` is what the tables share, but for those that later get their own. */
static int take_pair(struct ps_table_config *configs, uint64_t *shared_size,
                     const struct ps_layout *layout, struct ps_setting pair, struct ps_error *err)
{
    const char *dot = strrchr(pair.key, '.');
    const struct ps_option *key = option_of(pair.key);
    if (!key) {
        ps_error_set(err, PS_ERROR_USAGE, "there is no such key");
        for (key = keys; key->name; key++)
            ps_error_append(err, "%s%s", key == keys ? "; tables take " : ", ", key->name);
        return -1;
    }
    struct ps_table_config checked = {0};
    if (ps_option_set(key, &checked, NULL, pair.value, err) < 0)
        return -1;
    if (!dot && key->kind == PS_OPTION_SIZE) {
        *shared_size = checked.memory_size;
        for (size_t t = 0; t < layout->table_count; t++)
            configs[t].memory_size = 0;
        return 0;
    }
    size_t named_count = 0;
    for (size_t t = 0; t < layout->table_count; t++) {
        if (!is_for_table(pair.key, layout->tables[t].name))
            continue;
        if (ps_option_set(key, &configs[t], NULL, pair.value, err) < 0)
            return -1;
        named_count++;
    }
    if (!dot || named_count > 0)
        return 0;
    ps_error_set(err, PS_ERROR_USAGE, "the model has no table `%.*s`", (int)(dot - pair.key),
                 pair.key);
    for (size_t t = 0; t < layout->table_count; t++)
        ps_error_append(err, "%s%s", t ? ", " : "; it has ", layout->tables[t].name);
    return -1;
}

/* Takes the pairs with that key for that table. take_pair reports a wrong value. */
static void take_key(struct ps_table_config *config, const struct ps_settings *pairs,
                     const char *key, const char *table)
{
    const struct ps_option *option = option_of(key);
    struct ps_error ignored;
    for (size_t i = 0; i < pairs->count; i++)
        if (option_of(pairs->items[i].key) == option && is_for_table(pairs->items[i].key, table))
            (void)!ps_option_set(option, config, NULL, pairs->items[i].value, &ignored);
}

/* The optimizer that the pairs give a table, if they give it one. */
static unsigned optimizer_of(const struct ps_settings *pairs, const char *table, unsigned otherwise)
{
    struct ps_table_config config = {otherwise};
    take_key(&config, pairs, "optimizer", table);
    return config.optimizer;
}

bool ps_table_pairs_set_optimizer(const struct ps_settings *pairs)
{
    for (size_t i = 0; i < pairs->count; i++)
        if (option_of(pairs->items[i].key) == option_of("optimizer"))
            return true;
    return false;
}

bool ps_table_pairs_tune_optimizer(const struct ps_settings *pairs)
{
    for (size_t i = 0; i < pairs->count; i++) {
        const struct ps_option *option = option_of(pairs->items[i].key);
        if (option && option->traits & PS_OF_OPTIMIZER)
            return true;
    }
    return false;
}

/* Lists the pairs of --table-tuning that are for some table of the model, and then those of
 * --table. */
static int list_pairs(struct ps_settings *pairs, struct ps_arena *arena,
                      const struct ps_job_options *o, const struct ps_layout *layout,
                      struct ps_error *err)
{
    struct ps_settings tuning = {0};
    if (o->table_tuning && ps_settings_parse_pairs(&tuning, arena, o->table_tuning, err) < 0)
        return ps_fail_prefix(err, "--table-tuning");
    for (size_t i = 0; i < tuning.count; i++) {
        bool has_table = false;
        for (size_t t = 0; t < layout->table_count; t++)
            has_table |= is_for_table(tuning.items[i].key, layout->tables[t].name);
        if (has_table && ps_settings_add(pairs, arena, tuning.items[i], err) < 0)
            return -1;
    }
    for (size_t i = 0; i < o->table.count; i++)
        if (ps_settings_add(pairs, arena, o->table.items[i], err) < 0)
            return -1;
    return 0;
}

/* A table with the job's optimizer starts from the job's hyperparameters, and any other table from
 * its optimizer's defaults. */
static int set_defaults(struct ps_table_config *r, const struct ps_job_options *o,
                        const struct ps_settings *pairs, const char *table, struct ps_error *err)
{
    const struct ps_optimizer *dense = &o->optimizer;
    unsigned kind = ps_optimizer_row_kind(dense);
    /* Rows have no momentum, so they take at once all the effect that it would give a gradient. */
    *r = (struct ps_table_config){.optimizer = optimizer_of(pairs, table, kind),
                                  .lr = o->lr / ps_optimizer_momentum_damping(dense),
                                  .weight_decay = dense->weight_decay,
                                  .beta1 = dense->beta1,
                                  .beta2 = dense->beta2,
                                  .epsilon = dense->epsilon,
                                  .admit_after = 1};
    if (r->optimizer == kind)
        return 0;
    struct ps_optimizer optimizer = ps_row_optimizer_of(r);
    struct ps_optimizer_type own = ps_optimizer_defaults(&optimizer);
    if (ps_option_set(option_of("lr"), r, NULL, own.lr, err) < 0 ||
        ps_option_set(option_of("weight-decay"), r, NULL, own.weight_decay, err) < 0)
        return -1;
    return ps_option_set(option_of("epsilon"), r, NULL, own.epsilon, err);
}

static int check(const struct ps_table_config *r, const struct ps_table_spec *table,
                 struct ps_error *err)
{
    size_t size_min = PS_PARTITION_COUNT * ps_row_memory_size(ps_row_layout_of(r, table->width));
    struct ps_optimizer optimizer = ps_row_optimizer_of(r);
    if (ps_optimizer_check(&optimizer, err) < 0)
        return -1;
    if (r->weight_decay > 0 && ps_optimizer_type_of(&optimizer)->takes_l1)
        return ps_fail_usage(err, "%s takes l1 and l2, not weight-decay",
                             ps_optimizer_name(&optimizer));
    if (r->weight_decay * r->lr >= 1)
        return ps_fail_usage(err, "lr times weight-decay must be below 1");
    if (r->when_full == PS_FULL_EVICTS && r->memory_size == 0)
        return ps_fail_usage(err, "when-full=evict needs memory=SIZE");
    if (r->when_full == PS_FULL_EVICTS && r->memory_size < size_min)
        return ps_fail_usage(err,
                             "when-full=evict needs %zu KiB of memory, a row for each partition, "
                             "and the table has %ju KiB",
                             size_min >> 10, (uintmax_t)r->memory_size >> 10);
    return 0;
}

/* The tables that share a memory limit each get room for the same number of rows. */
static void share_memory(struct ps_table_config *configs, const struct ps_layout *layout,
                         uint64_t size)
{
    size_t costs[PS_TABLES_MAX], total_cost = 0;
    for (size_t t = 0; t < layout->table_count; t++) {
        costs[t] = ps_row_memory_size(ps_row_layout_of(&configs[t], layout->tables[t].width));
        total_cost += configs[t].memory_size == 0 ? costs[t] : 0;
    }
    for (size_t t = 0; size > 0 && total_cost > 0 && t < layout->table_count; t++)
        if (configs[t].memory_size == 0)
            configs[t].memory_size = PS_MAX(size / total_cost, 1) * costs[t];
}

/* A step's gradient is the mean over its records. And a rare key should move no further in several
 * passes than in one, or its row would learn its records' labels by heart. With a constant rate a
 * job may be extended, so no step may depend on its length. */
static double damping_factor(const struct ps_job *job)
{
    const struct ps_step_plan *plan = &job->step_plan;
    bool has_length = !job->options.stream && job->options.schedule != PS_CONSTANT;
    double passes = has_length ? (double)plan->planned_count / (double)plan->epoch_versions : 1;
    return PS_MAX(passes, 1) / (double)(plan->batch_size * plan->step_batches);
}

int ps_table_options_read(struct ps_job *job, struct ps_error *err)
{
    const struct ps_job_options *o = &job->options;
    const struct ps_layout *layout = &job->layout;
    struct ps_table_config *configs =
        ps_arena_allocate(&job->arena, layout->table_count, sizeof *configs, err);
    struct ps_settings pairs = {0};
    if (!configs || list_pairs(&pairs, &job->arena, o, layout, err) < 0)
        return -1;
    for (size_t t = 0; t < layout->table_count; t++) {
        if (set_defaults(&configs[t], o, &pairs, layout->tables[t].name, err) < 0)
            return -1;
        take_key(&configs[t], &pairs, "lr-factor", layout->tables[t].name);
        if (configs[t].lr_factor > 0)
            configs[t].lr = configs[t].lr_factor * o->lr;
    }

    uint64_t shared_size = 0;
    for (size_t i = 0; i < pairs.count; i++)
        if (take_pair(configs, &shared_size, layout, pairs.items[i], err) < 0)
            return ps_fail_prefix(err, "--table %s", pairs.items[i].key);
    share_memory(configs, layout, shared_size);
    for (size_t t = 0; t < layout->table_count; t++)
        configs[t].epsilon += configs[t].damping * damping_factor(job);

    for (size_t t = 0; t < layout->table_count; t++)
        if (check(&configs[t], &layout->tables[t], err) < 0)
            return ps_fail_prefix(err, "--table, for %s", layout->tables[t].name);
    job->table_configs = configs;
    return 0;
}

/* The optimizer that a table has before --table's pairs. */
static unsigned tuned_optimizer(const struct ps_job_options *o, const char *table)
{
    struct ps_arena arena = {0};
    struct ps_settings pairs = {0};
    struct ps_error ignored; /* ps_table_options_read reports it */
    if (o->table_tuning)
        (void)!ps_settings_parse_pairs(&pairs, &arena, o->table_tuning, &ignored);
    unsigned kind = optimizer_of(&pairs, table, ps_optimizer_row_kind(&o->optimizer));
    ps_arena_free(&arena);
    return kind;
}

static bool keeps_optimizer(const struct ps_job_options *now, const struct ps_job_options *saved,
                            const char *table)
{
    unsigned inherited = optimizer_of(&saved->table, table, tuned_optimizer(now, table));
    return optimizer_of(&now->table, table, inherited) ==
           optimizer_of(&saved->table, table, tuned_optimizer(saved, table));
}

/* Replaces an earlier pair of that key, so that a chain of warm starts piles none up. */
static int set_pair(struct ps_settings *pairs, struct ps_arena *arena, const char *key,
                    const char *value, struct ps_error *err)
{
    if (!key)
        return -1;
    ps_settings_remove(pairs, key);
    return ps_settings_add(pairs, arena, (struct ps_setting){key, value}, err);
}

/* A pair that no longer suits all of its tables is given to each of those that it does. */
static int inherit_pair(struct ps_settings *pairs, struct ps_arena *arena, struct ps_setting pair,
                        const struct ps_layout *layout, const bool *has_same_optimizer,
                        struct ps_error *err)
{
    const struct ps_option *option = option_of(pair.key);
    bool is_tuning = option && option->traits & PS_OF_OPTIMIZER;
    bool has_table = false, suits_all = true;
    for (size_t t = 0; t < layout->table_count; t++) {
        if (is_for_table(pair.key, layout->tables[t].name)) {
            has_table = true;
            suits_all = suits_all && (!is_tuning || has_same_optimizer[t]);
        }
    }
    if (suits_all)
        return has_table ? set_pair(pairs, arena, pair.key, pair.value, err) : 0;
    for (size_t t = 0; t < layout->table_count; t++) {
        const char *table = layout->tables[t].name;
        if (has_same_optimizer[t] && is_for_table(pair.key, table) &&
            set_pair(pairs, arena, ps_arena_print(arena, err, "%s.%s", table, option->name),
                     pair.value, err) < 0)
            return -1;
    }
    return 0;
}

int ps_table_options_inherit(struct ps_settings *settings, struct ps_arena *arena,
                             const struct ps_settings *saved, const struct ps_layout *layout,
                             struct ps_error *err)
{
    struct ps_job_options now, earlier;
    if (ps_job_options_read(&now, arena, settings, err) < 0 ||
        ps_job_options_read(&earlier, arena, saved, err) < 0)
        return -1;
    bool has_same_optimizer[PS_TABLES_MAX];
    for (size_t t = 0; t < layout->table_count; t++)
        has_same_optimizer[t] = keeps_optimizer(&now, &earlier, layout->tables[t].name);
    struct ps_settings pairs = {0};
    for (size_t i = 0; i < earlier.table.count; i++)
        if (inherit_pair(&pairs, arena, earlier.table.items[i], layout, has_same_optimizer, err) <
            0)
            return -1;
    for (size_t i = 0; i < now.table.count; i++)
        if (set_pair(&pairs, arena, now.table.items[i].key, now.table.items[i].value, err) < 0)
            return -1;
    ps_settings_remove(settings, "table");
    for (size_t i = 0; i < pairs.count; i++) {
        const char *text =
            ps_arena_print(arena, err, "%s=%s", pairs.items[i].key, pairs.items[i].value);
        if (!text || ps_settings_add(settings, arena, (struct ps_setting){"table", text}, err) < 0)
            return -1;
    }
    return 0;
}
