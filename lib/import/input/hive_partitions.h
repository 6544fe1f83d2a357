/* The conventions of the folders that Hive, Spark and their like write a table into.
 *
 * A folder named key=value stands for a column that its files need not store. Jobs also leave
 * markers, summaries and unfinished output there, which hold none of the table's records. */
#pragma once

#include "import/input/directory_walk.h"

/* Appends the file's partition columns, the outermost first. A null is "". Within the path that the
 * user has named, only the last folders count, for as far back as they all have that form. */
PS_MUST_CHECK int ps_hive_partitions_of(const struct ps_walk_entry *entry,
                                        struct ps_settings *partitions, struct ps_arena *arena,
                                        struct ps_error *err);

/* The pattern, as for --time, of a value such as 20261201 or 2026120109 in this century; or NULL.
 */
const char *ps_hive_time_format(const char *value);

/* Whether the name of a file or a folder is one that jobs use for their own purposes. */
bool ps_hive_is_job_file(struct ps_span name);

/* Fails if the path leads through the log of a table that keeps its earlier versions' files. */
PS_MUST_CHECK int ps_hive_check_unversioned(const char *path, struct ps_error *err);
