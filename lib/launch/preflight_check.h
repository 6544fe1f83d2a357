/* ps-run --dry-run: validates a job and estimates the memory of its processes, without writing a
 * file or starting a process. It uses the real setup and input pipeline, so it finds the errors
 * that a real run would. */
#pragma once

#include "executor/executor.h"
#include "launch/deployment.h"
#include "runtime/setup/setup.h"

/* The peak of one process, in bytes. */
struct ps_memory_estimate {
    size_t thread_count;
    uint64_t state_size; /* weights, optimizer state and gradients */
    uint64_t work_size;  /* the CPU back end's activations and scratch space */
    uint64_t data_size;  /* batches and decoded chunks */
    uint64_t table_size; /* embedding tables, as far as they have a memory limit */
    uint64_t program_size;
};

struct ps_dry_run {
    struct ps_setup setup;
    struct ps_executor executors[PS_DATA_SET_COUNT];
    struct ps_memory_estimate memory[PS_ROLE_COUNT];
    uint64_t parameter_count; /* the weights, without running statistics */
};

/* Checks the options, the model, the run folder and the first batch of each data set. The
 * deployment has been read, and the supplier is for ps:// sources. Close the dry run even after a
 * failure. */
PS_MUST_CHECK int ps_dry_run_open(struct ps_dry_run *run, const struct ps_deployment *deployment,
                                  const struct ps_shard_supplier *supplier, struct ps_error *err);
void ps_dry_run_close(struct ps_dry_run *run);

uint64_t ps_memory_estimate_total(const struct ps_memory_estimate *estimate);
