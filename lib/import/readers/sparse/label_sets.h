/* The labels of multi-label libsvm, where a line starts with any number of classes, as in 3,17.
 *
 * They become one multi-hot target, with a 1 for each class of the record, or else a list of
 * classes if that is the field's type. Only the first pass can tell that a file is multi-label, as
 * its first lines may have one class each, so the column changes its role after that pass. */
#pragma once

#include "import/sink/record_sink.h"

/* A key of a schema's import options. Its value names the field with the sets of classes. */
#define PS_MULTI_LABEL_OPTION "multi-label"

/* Starts zeroed. */
struct ps_label_sets {
    bool is_multi_label;
    bool is_list;         /* and not multi-hot */
    uint64_t class_count; /* in the first pass, 1 + the highest class so far */
};

/* Whether the token is two or more numbers with commas between them. */
bool ps_label_sets_is_set(struct ps_span token);

/* Outside the first pass, takes the form of the labels from the schema. */
void ps_label_sets_recall(struct ps_label_sets *sets, const struct ps_sink *sink);

/* Fills `classes` with the i64 classes of a token, which may be empty. */
PS_MUST_CHECK int ps_label_sets_parse(struct ps_buffer *classes, struct ps_span token,
                                      struct ps_error *err);

/* Makes the classes the column's cell, which may point into `scratch`. The first pass only notes
 * the highest. */
PS_MUST_CHECK int ps_label_sets_put(struct ps_label_sets *sets, struct ps_sink *sink,
                                    struct ps_column *column, struct ps_span classes,
                                    struct ps_buffer *scratch);

/* After the first pass, gives the label's column its role and type if the data is multi-label. */
PS_MUST_CHECK int ps_label_sets_define(const struct ps_label_sets *sets, struct ps_sink *sink);
