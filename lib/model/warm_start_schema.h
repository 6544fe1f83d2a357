/* Warm start (--init): matches the new job's data with the fields that the checkpoint was trained
 * on.
 *
 * A model takes fields in the order of its schema, and its weights belong to those positions. So
 * the new job's schema has its data's fields in the checkpoint's order, and each field that matches
 * is the checkpoint's own. A field that the data lacks stays, and reads as missing. New fields come
 * last, and model/widening.h makes room for them. */
#pragma once

#include "model/model.h"

/* The checkpoint's side of the match. Everything is borrowed. */
struct ps_warm_start {
    struct ps_model_source source;  /* the checkpoint's model */
    const struct ps_schema *schema; /* that it was built on */
    bool is_imported; /* no job has trained it, so its fields may be just its model's defaults */
    const struct ps_texts *excepted; /* what --init-except names: layers, tables and fields */
};

/* How the inputs of the job's model differ from the checkpoint's. */
struct ps_input_changes {
    struct ps_texts added;
    bool drops_some; /* as only --init-except allows */
};

/* Gives the schema to build the job's model on, which points into the arena, `data` and
 * start->schema. Fails, naming the field, unless the job's model will read each old field as
 * the checkpoint's model does. The caller checks that their layouts agree. */
PS_MUST_CHECK int ps_warm_start_match(struct ps_schema *schema, struct ps_input_changes *changes,
                                      struct ps_arena *arena, const struct ps_warm_start *start,
                                      const struct ps_model_source *source,
                                      const struct ps_schema *data, struct ps_error *err);
