/* One server's partitions of a table: rows that come into being on first use.
 *
 * What it holds follows from the steps that it is given, and neither from the order of the keys
 * within one nor from which other partitions it has. It belongs to one thread, but for reading,
 * and does no I/O. After a failure it can only be freed. */
#pragma once

#include "embedding/table_config.h"
#include "tensor/table_spec.h"

struct ps_rows;

/* A version's number, for the present state whether it is pinned or not. */
#define PS_PRESENT UINT64_MAX

/* The table is borrowed. */
PS_MUST_CHECK struct ps_rows *ps_rows_new(const struct ps_table *table,
                                          const struct ps_row_rules *rules, uint64_t seed,
                                          size_t server, size_t server_count, struct ps_error *err);
void ps_rows_free(struct ps_rows *rows);

/* What a row counts for under a memory cap. */
size_t ps_rows_cost(struct ps_row_form form);

bool ps_rows_hold(const struct ps_rows *rows, const uint64_t *keys, size_t count);

/* Copies the weights of keys that it holds to out, [count, width]; it makes no row. A key without
 * one gives zeros; or, if it is training and that would admit any key, its first values. Returns
 * false if the version is not pinned. */
bool ps_rows_read(const struct ps_rows *rows, uint64_t version, bool is_training,
                  const uint64_t *keys, size_t count, float *out);

/* Likewise for evaluation, and says of each key whether it has a row; has_row is [count]. */
bool ps_rows_look_up(const struct ps_rows *rows, uint64_t version, const uint64_t *keys,
                     size_t count, float *out, uint8_t *has_row);

/* Says which epoch the next gradients are from, and how many versions an epoch has, so that a key
 * is not counted again for the same records. Without this call every gradient counts. */
void ps_rows_set_epoch(struct ps_rows *rows, uint64_t epoch, uint64_t epoch_versions);

/* Makes that version: all rows decay by the schedule's rate, the set's keys are counted, admitted
 * and updated at that rate times rate_factor, and then the old are evicted. */
PS_MUST_CHECK int ps_rows_apply(struct ps_rows *rows, const struct ps_row_set *set, double rate,
                                double rate_factor, uint64_t version, struct ps_error *err);

/* Adds its present rows, and what they and the candidates count for under a memory cap. */
void ps_rows_add_up(const struct ps_rows *rows, uint64_t *row_count, uint64_t *size);

/* Whether it is over its share of the cap, and may not evict. */
bool ps_rows_are_full(const struct ps_rows *rows);

/* Keeps the present version readable until each pin is taken off. Only entries that change
 * meanwhile are copied. */
PS_MUST_CHECK int ps_rows_pin(struct ps_rows *rows, uint64_t version, size_t pin_count,
                              struct ps_error *err);
PS_MUST_CHECK int ps_rows_unpin(struct ps_rows *rows, uint64_t version, struct ps_error *err);

/* NULL if the version is not pinned. Other servers' floors are 0. */
const struct ps_table_state *ps_rows_state(const struct ps_rows *rows, uint64_t version);

/* Adds to the page, in no order, the pinned entries whose hashes are from `first`, which it holds,
 * to the one that it returns. Unless version_min is 0, it leaves out those last used before it. */
uint64_t ps_rows_dump(const struct ps_rows *rows, uint64_t version, uint32_t version_min,
                      uint64_t first, size_t page_size, struct ps_buffer *page);

/* These fill a new table: its decay, its entries by rising hash, and then the end of them. */
void ps_rows_load_decay(struct ps_rows *rows, struct ps_decay decay);
PS_MUST_CHECK int ps_rows_load(struct ps_rows *rows, const struct ps_entry *entry,
                               struct ps_error *err);
PS_MUST_CHECK int ps_rows_end_load(struct ps_rows *rows, struct ps_error *err);
