/* Tells training, validation and test files apart by the words in their paths, for --split.
 *
 * Without --split, an input with more than one split is refused: test records in a training shard
 * would spoil every evaluation, and nothing would show it. */
#pragma once

#include "import/sink/state.h"

/* Starts zeroed but for its sink, which lends --split, the arena and the error. */
struct ps_data_split {
    struct ps_sink *sink;
    const char *examples[PS_SPLIT_ALL]; /* the first path of each split */
    size_t excluded_count;
    const char *excluded_example;
};

/* Returns 1 if the file is to be imported, 0 if it belongs to another split, or -1. */
PS_MUST_CHECK int ps_data_split_select(struct ps_data_split *filter, const char *path,
                                       enum ps_import_format format);

/* The split that a path names, or PS_SPLIT_AUTO. An image's own name and its class do not count. */
enum ps_import_split ps_data_split_of_path(const char *path, enum ps_import_format format);

/* Whether the path names another split than --split asks for. */
bool ps_data_split_excludes(const struct ps_import *import, const char *path);

/* The split that one name has a word for, or PS_SPLIT_AUTO. *word is then that word. */
enum ps_import_split ps_data_split_of_name(struct ps_span name, struct ps_span *word);
