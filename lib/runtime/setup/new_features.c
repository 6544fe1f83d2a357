/* A warm start whose model reads other fields than the checkpoint's did. */
#include "runtime/setup/state.h"

#include "executor/same_function.h"

static int add_parameter(struct ps_setup_state *s, const struct ps_setting *item,
                         struct ps_error *err)
{
    const char *pair = ps_arena_print(s->arena, err, "%s=%s", item->key, item->value);
    return pair ? ps_settings_add(&s->setup->job.settings, s->arena,
                                  (struct ps_setting){"set", pair}, err)
                : -1;
}

int ps_setup_inherit_parameters(struct ps_setup_state *s, const struct ps_settings *parameters,
                                const char *prefix, struct ps_error *err)
{
    for (size_t i = 0; i < parameters->count; i++) {
        const struct ps_setting *item = &parameters->items[i];
        if (strncmp(item->key, prefix, strlen(prefix)) == 0 &&
            !ps_settings_find(&s->options.set, item->key) && add_parameter(s, item, err) < 0)
            return -1;
    }
    if (ps_job_options_read(&s->options, s->arena, &s->setup->job.settings, err) < 0)
        return -1;
    s->source.parameters = s->options.set;
    return 0;
}

static void list_names(struct ps_error *text, const struct ps_texts *names)
{
    enum { SHOWN_MAX = 8 };
    ps_error_append(text, "the field%s", names->count > 1 ? "s" : "");
    for (size_t i = 0; i < PS_MIN(names->count, SHOWN_MAX); i++)
        ps_error_append(text, "%s `%.60s`", i ? "," : "", names->items[i]);
    if (names->count > SHOWN_MAX)
        ps_error_append(text, " and %zu more", names->count - SHOWN_MAX);
}

int ps_setup_change_inputs(struct ps_setup_state *s, const struct ps_warm_start *start,
                           const struct ps_input_changes *changes, struct ps_error *err)
{
    if (changes->added.count == 0 && !changes->drops_some)
        return 0;
    struct ps_widening_config models = {.saved = start->source,
                                        .job = s->source,
                                        .saved_schema = start->schema,
                                        .job_schema = &s->setup->job.schema,
                                        .excepted = start->excepted,
                                        .drops_inputs = changes->drops_some};
    struct ps_settings kept = {0};
    struct ps_error names = {0}; /* serves as a string builder */
    list_names(&names, &changes->added);
    if (ps_widening_plan(&s->widening, &kept, s->arena, models, err) < 0 ||
        ps_setup_inherit_parameters(s, &kept, PS_KEPT_PREFIX, err) < 0)
        return changes->added.count > 0 ? ps_fail_prefix(err, "cannot add %s", names.text) : -1;
    models.job = s->source;
    if (start->excepted->count == 0 && ps_same_function_check(&s->widening, models, err) < 0) {
        ps_error_append(err,
                        "; leave that out of the model or the data, or add it all the same with "
                        "--init-except %s",
                        changes->added.items[0]);
        return ps_fail_prefix(err, "cannot add %s", names.text);
    }
    if (changes->added.count > 0)
        ps_log_printf(s->config.log, PS_LOG_NOTE,
                      "adding %s, which the checkpoint has not learned from", names.text);
    return 0;
}
