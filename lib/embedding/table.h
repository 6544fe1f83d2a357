/* One parameter server's partitions of an embedding table, whose rows are created on first use.
 *
 * The contents follow from the steps that the table is given: they depend neither on the order of
 * the keys within a step nor on which other partitions the server holds, so they are the same on
 * any number of servers. table_group.h reads and updates it. A table belongs to one thread, but for
 * reading, and does no I/O. After a failure it can only be freed. */
#pragma once

#include "embedding/table_config.h"
#include "tensor/table_spec.h"

struct ps_embedding_table;

/* In place of a version: the current state, which needs no snapshot. */
#define PS_CURRENT_VERSION UINT64_MAX

/* `spec` is borrowed. */
PS_MUST_CHECK struct ps_embedding_table *
ps_embedding_table_new(const struct ps_table_spec *spec, const struct ps_table_config *config,
                       uint64_t seed, size_t server, size_t server_count, struct ps_error *err);
void ps_embedding_table_free(struct ps_embedding_table *table);

/* The bytes that a row counts for under --table memory=. */
size_t ps_row_memory_size(struct ps_row_layout form);

/* Whether all the keys fall into this server's partitions. */
bool ps_embedding_table_owns(const struct ps_embedding_table *table, const uint64_t *keys,
                             size_t count);

/* Tells which epoch the next gradients are from, and how many steps an epoch has, so that the same
 * records do not count twice towards admission. Without this call every gradient counts. */
void ps_embedding_table_set_epoch(struct ps_embedding_table *table, uint64_t epoch,
                                  uint64_t epoch_versions);

/* Begins the step that leads to `version`: all rows decay at the learning rate `rate`, and
 * ps_table_group_update will update at rate * rate_factor. A step has any number of updates with
 * disjoint keys, and its result does not depend on their order or on how the keys are cut.
 *
 * Until the step ends, no snapshot may be taken. Unless ps_table_config_changes_unused_rows, the
 * current version may be read for keys that the step has already updated or will not update. */
PS_MUST_CHECK int ps_embedding_table_begin_step(struct ps_embedding_table *table, double rate,
                                                double rate_factor, uint64_t version,
                                                struct ps_error *err);

/* Evicts stale entries. */
PS_MUST_CHECK int ps_embedding_table_end_step(struct ps_embedding_table *table,
                                              struct ps_error *err);

/* Adds the current number of rows, and the bytes of rows and candidates under the memory limit. */
void ps_embedding_table_add_usage(const struct ps_embedding_table *table, uint64_t *row_count,
                                  uint64_t *size);

/* Whether the table is over its share of the memory limit, and may not evict. */
bool ps_embedding_table_is_full(const struct ps_embedding_table *table);

/* Keeps the current state readable as `version` until it has been released reference_count times.
 * Only the entries that change meanwhile are copied. */
PS_MUST_CHECK int ps_embedding_table_snapshot(struct ps_embedding_table *table, uint64_t version,
                                              size_t reference_count, struct ps_error *err);
PS_MUST_CHECK int ps_embedding_table_release(struct ps_embedding_table *table, uint64_t version,
                                             struct ps_error *err);

/* NULL if there is no snapshot of the version. The watermarks of other servers' partitions are 0.
 */
const struct ps_table_state *ps_embedding_table_state(const struct ps_embedding_table *table,
                                                      uint64_t version);

/* Adds to the page, in no order, a snapshot's entries with hashes from `first` to the returned one.
 * `first` must fall to this server. Entries last used before version_min, unless it is 0, are left
 * out, which makes an incremental checkpoint. */
uint64_t ps_embedding_table_dump(const struct ps_embedding_table *table, uint64_t version,
                                 uint32_t version_min, uint64_t first, size_t page_size,
                                 struct ps_buffer *page);

/* These restore a new table: first its decay, then its entries by rising hash, and then the end. */
void ps_embedding_table_load_decay(struct ps_embedding_table *table, struct ps_decay decay);
PS_MUST_CHECK int ps_embedding_table_load(struct ps_embedding_table *table,
                                          const struct ps_table_entry *entry, struct ps_error *err);
PS_MUST_CHECK int ps_embedding_table_end_load(struct ps_embedding_table *table,
                                              struct ps_error *err);
