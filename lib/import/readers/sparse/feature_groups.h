/* The groups of weighted features on a line: libffm's fields, and Vowpal Wabbit's namespaces.
 *
 * Each group is a column. One that never has more than one feature, of weight 1, holds single
 * values as a table's column does, so that models can cross it and metrics can group by it. Any
 * other holds lists, and has a second column NAME_weights if some weight is not 1. Each copy of a
 * parser has groups of its own. */
#pragma once

#include "import/sink/record_sink.h"

/* What differs between the formats. */
struct ps_feature_group_style {
    const char *format;                                           /* for a later --like */
    void (*put_name)(struct ps_buffer *name, struct ps_span key); /* of a group's column */
    enum ps_cell_kind single_kind, list_kind;
};

struct ps_feature_group {
    struct ps_span key;
    struct ps_column *column, *weight_column; /* the second may be NULL */
    size_t follower; /* the number of the group that came next the last time */

    /* In the current line. */
    struct ps_buffer features, weights;
    struct ps_shape shape;
    bool is_listed, has_weights;
};

/* Starts zeroed. */
struct ps_feature_groups {
    const struct ps_feature_group_style *style;
    struct ps_sink *sink;
    struct ps_dictionary keys; /* numbered as `items` */
    struct ps_feature_group *items;
    size_t capacity, last;
    struct ps_buffer listed; /* the size_t numbers of the current line's groups */
    struct ps_buffer name;
};

/* Call before a file's first line. */
PS_MUST_CHECK int ps_feature_groups_open(struct ps_feature_groups *groups,
                                         const struct ps_feature_group_style *style,
                                         struct ps_sink *sink);

/* Makes `copy`, which is zeroed or an earlier copy, put its cells into a fork of the sink. */
void ps_feature_groups_fork(struct ps_feature_groups *copy, const struct ps_feature_groups *groups,
                            struct ps_sink *sink);
void ps_feature_groups_free(struct ps_feature_groups *groups);

/* Forgets the features of the last line. */
void ps_feature_groups_start_line(struct ps_feature_groups *groups);

/* The group that the file calls `key`, which is valid until the next call, or NULL on failure. */
PS_MUST_CHECK struct ps_feature_group *ps_feature_groups_get(struct ps_feature_groups *groups,
                                                             struct ps_span key);

static inline void ps_feature_group_add(struct ps_feature_group *group, struct ps_span feature,
                                        float weight)
{
    ps_put_bytes_fast(&group->features, &(uint32_t){(uint32_t)feature.size}, sizeof(uint32_t));
    ps_put_bytes_fast(&group->features, feature.data, feature.size);
    ps_put_bytes_fast(&group->weights, &weight, sizeof weight);
    group->has_weights |= weight != 1;
}

/* Puts the current line's cells into the sink. */
PS_MUST_CHECK int ps_feature_groups_put(struct ps_feature_groups *groups);
