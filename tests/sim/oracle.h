/* A made-up job whose every version is known beforehand.
 *
 * In sync mode a gradient is a hash of the weights and the batch, so one wrong bit anywhere spoils
 * all that follows. In async mode each server has a counter for each record, and a gradient adds 1
 * to those of its batch. Half of the jobs have a table, whose rows are treated likewise. */
#pragma once

#include "job/early_stopping.h"
#include "network.h"
#include "table.h"
#include "worker/worker.h"

enum { SIM_SERVERS_MAX = 4, SIM_RECORDS_MAX = 64, SIM_FLOATS = SIM_SERVERS_MAX * SIM_RECORDS_MAX };

/* Enough for a block of the largest size and a bit more. */
enum { SIM_LANES_MAX = PS_BLOCK_BATCHES_MAX + 4 };

struct sim_state {
    float blocks[2][SIM_FLOATS];
    struct sim_table table;
    float evaluated_rows[SIM_KEYS * SIM_WIDTH];
    uint64_t record_count;
};

struct sim_oracle {
    struct ps_job job;
    struct ps_tensor tensor;
    struct ps_table_spec table;
    uint64_t poisoned_batch;  /* whose gradient is NaN; UINT64_MAX for none */
    struct sim_state *states; /* by version */
    uint64_t last_version;
    struct ps_early_stopping early_stopping; /* at that version */
};

/* Draws the job's options. */
void sim_oracle_open(struct sim_oracle *oracle, struct sim_network *network);

/* What a worker's back end would do. */
struct ps_worker_result sim_oracle_compute(const struct sim_oracle *oracle,
                                           const struct ps_worker_task *task,
                                           const struct ps_batch_rows *rows);

struct ps_metrics sim_oracle_evaluate(const struct sim_oracle *oracle, uint64_t version);
