/* The made-up job's table: a few keys that crowd a few partitions, spread over all servers. */
#pragma once

#include "embedding/table.h"
#include "job/job.h"

enum { SIM_KEYS = 32, SIM_WIDTH = 2, SIM_ROW_SIZE_MAX = 8 + 3 * SIM_WIDTH * sizeof(float) };

/* All is in the order of the keys' hashes. */
struct sim_table {
    struct ps_decay decay;
    struct sim_entry {
        uint32_t stamp, frequencies; /* stamp is 0 if there is no such entry */
        uint8_t row[SIM_ROW_SIZE_MAX];
    } entries[SIM_KEYS];
};

/* One batch's use of it. It must not move. */
struct sim_rows {
    struct ps_batch_rows set;
    uint64_t keys[SIM_KEYS];
    uint32_t frequencies[SIM_KEYS];
    float values[SIM_KEYS * SIM_WIDTH], gradient[SIM_KEYS * SIM_WIDTH];
};

/* A training batch has some of the keys, and an evaluation all. */
void sim_rows_choose(struct sim_rows *rows, bool is_training, uint64_t batch);

/* Returns whether the page holds only entries that the table did not have. */
bool sim_table_take_page(struct sim_table *table, struct ps_span page, size_t row_size);
void sim_table_put_page(const struct sim_table *table, struct ps_buffer *page, size_t row_size,
                        size_t server, size_t server_count);

/* In async mode, stamps depend on the order of the batches. */
bool sim_table_equals(const struct sim_table *a, const struct sim_table *b, bool with_stamps);
