#include "embedding/table_config.h"

bool ps_table_config_changes_unused_rows(const struct ps_table_config *config)
{
    return config->weight_decay > 0 || config->evict_after > 0 ||
           (config->memory_size > 0 && config->when_full == PS_FULL_EVICTS);
}

struct ps_optimizer ps_row_optimizer_of(const struct ps_table_config *config)
{
    return (struct ps_optimizer){.kind = config->optimizer,
                                 .weight_decay = config->l2,
                                 .beta1 = config->beta1,
                                 .beta2 = config->beta2,
                                 .epsilon = config->epsilon,
                                 .is_for_rows = true,
                                 .l1 = config->l1,
                                 .peak_rate = config->lr};
}

const char *ps_row_optimizer_name(const struct ps_table_config *config)
{
    struct ps_optimizer optimizer = ps_row_optimizer_of(config);
    return ps_optimizer_name(&optimizer);
}

struct ps_row_layout ps_row_layout_of(const struct ps_table_config *config, size_t width)
{
    struct ps_optimizer optimizer = ps_row_optimizer_of(config);
    return (struct ps_row_layout){.width = width,
                                  .state_count = ps_optimizer_state_count(&optimizer),
                                  .scalar_count =
                                      (uint8_t)ps_optimizer_type_of(&optimizer)->scalar_count,
                                  .decays = config->weight_decay > 0};
}

struct ps_row_update ps_row_update_of(const struct ps_table_config *config, size_t width,
                                      double rate, uint64_t step)
{
    struct ps_optimizer optimizer = ps_row_optimizer_of(config);
    return (struct ps_row_update){ps_row_layout_of(config, width),
                                  ps_update_of(&optimizer, rate, step)};
}

void ps_row_update_fit_state(const struct ps_row_update *u, float *floats)
{
    /* The update of a table that a warm start leaves out is zeroed. */
    if (u->update.type && u->update.type->fit_state)
        u->update.type->fit_state(&u->update, floats, u->form.width);
}
