/* What a job would be, and what its processes would need, found without writing anything. */
#pragma once

#include "launch/deployment.h"
#include "runtime/setup/setup.h"

/* Of one process at its peak, in bytes. */
struct ps_memory_estimate {
    size_t thread_count;
    uint64_t state_size; /* weights, the optimizer's slots, and gradients */
    uint64_t work_size;  /* what the CPU back end computes in */
    uint64_t data_size;  /* batches, and decoded chunks */
    uint64_t table_size; /* as far as the tables have a limit */
    uint64_t program_size;
};

struct ps_dry_run {
    struct ps_setup setup;
    size_t counts[PS_ROLE_COUNT];
    struct ps_memory_estimate needs[PS_ROLE_COUNT];
    struct ps_schema inputs; /* the fields that the model reads; none without a model */
    const struct ps_output_spec *outlets;
    size_t outlet_count;
    uint64_t parameter_count; /* the weights that are no statistics */

    struct ps_executor *engines; /* [PS_DATA_SET_COUNT] */
};

/* It checks the options, the model, the run folder, and the first batch of each data set. The
 * supplier is for ps:// sources. Whether it fails or not, the run must be closed. */
PS_MUST_CHECK int ps_dry_run_open(struct ps_dry_run *run, const struct ps_local_config *config,
                                  const struct ps_shard_supplier *supplier, struct ps_error *err);
void ps_dry_run_close(struct ps_dry_run *run);

uint64_t ps_memory_estimate_total(const struct ps_memory_estimate *needs);
