/* What the parts of the ONNX export share. Failures go to the draft. */
#pragma once

#include "convert/onnx/export_state.h"
#include "model/model.h"

/* A value of our graph in ONNX's, which wants images planar, as [channels, height, width]. Either
 * form is made when an op first asks for it. */
struct ps_onnx_value {
    ps_onnx_name plain, planar;
    size_t use_count;
};

/* The inputs with the keys of one field, or of one cross. */
struct ps_onnx_keys {
    const struct ps_key_source *sources;
    size_t source_count;
    bool is_list;
    ps_onnx_name name, weights; /* the second may be none */
    ps_onnx_name flat;          /* the keys as [batch, slots or items] */

    /* Their rows' numbers in the latest table that has looked them up. */
    const struct ps_table *table;
    ps_onnx_name numbers;
};

/* Keys in one lookup. */
struct ps_onnx_slots {
    size_t keys; /* their position */
    bool takes_mean;
    ps_onnx_name numbers;
};

struct ps_onnx_lookup {
    struct ps_onnx_slots *slots;
    size_t count;
};

struct ps_onnx_exporter {
    struct ps_model model;
    struct ps_onnx_state state;
    struct ps_onnx_draft draft;
    struct ps_onnx_value *values; /* by id */
    struct ps_onnx_port outputs[PS_OUTLETS_MAX];
    struct ps_onnx_port *fields; /* by field; it has no name unless its values are an input */

    struct ps_onnx_keys *keys;
    size_t keys_count;
    struct ps_onnx_lookup *lookups;     /* as in the model's plan */
    ps_onnx_name tables[PS_TABLES_MAX]; /* the rows of those that are read */
    bool has_encoders;
};

/* Zeroed room that lasts as long as the draft, or NULL. */
void *ps_onnx_allocate(struct ps_onnx_exporter *e, size_t count, size_t size);

/* export_inputs.c: the graph's inputs that hold fields, and our values that come straight of them.
 */
void ps_onnx_add_fields(struct ps_onnx_exporter *e);

/* export_tables.c: its inputs that hold keys; the tables; and a lookup, as [batch, slots, width].
 */
void ps_onnx_add_keys(struct ps_onnx_exporter *e);
void ps_onnx_add_tables(struct ps_onnx_exporter *e);
ps_onnx_name ps_onnx_embed(struct ps_onnx_exporter *e, size_t lookup, bool squares);

/* export_ops.c: fails, naming the first op that has no counterpart; and adds them all. */
PS_MUST_CHECK int ps_onnx_check_ops(const struct ps_graph *graph, const char *model_name,
                                    struct ps_error *err);
void ps_onnx_add_ops(struct ps_onnx_exporter *e);
ps_onnx_name ps_onnx_plain(struct ps_onnx_exporter *e, ps_value_id id);

/* export_contract.c: JSON for free(), or NULL. */
char *ps_onnx_describe(struct ps_onnx_exporter *e);
