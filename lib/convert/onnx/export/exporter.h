/* The state that the files of the ONNX export share. A failure is recorded in the builder. */
#pragma once

#include "convert/onnx/export/blob_writer.h"
#include "model/model.h"

/* The ONNX tensors for one value of our graph: in our own layout, where images are NHWC, and as
 * NCHW, which ONNX's image ops need. Each is made when an op first asks for it. */
struct ps_onnx_tensors {
    ps_onnx_name native, nchw;
};

/* The inputs with the keys of one field, or of one cross. */
struct ps_onnx_keys {
    const struct ps_key_source *sources;
    size_t source_count;
    bool is_list;
    ps_onnx_name name, weights; /* of the keys, and of their weights or 0 */
    ps_onnx_name flat;          /* the keys as [batch, slots or items] */

    ps_onnx_name row_indices[PS_TABLES_MAX]; /* in each table that looks the keys up, or 0 */
};

struct ps_onnx_exporter {
    struct ps_model model;
    struct ps_onnx_blob_writer writer;
    struct ps_onnx_builder builder;
    struct ps_onnx_tensors *values; /* by id */
    size_t *use_counts;             /* by id */
    struct ps_onnx_io outputs[PS_OUTPUTS_MAX];
    struct ps_onnx_io *fields; /* by field; the name is 0 unless the values are an input */

    struct ps_onnx_keys *keys;
    size_t keys_count;
    size_t **key_numbers; /* in `keys`, by lookup and source; unset for a cross's later ones */
    ps_onnx_name tables[PS_TABLES_MAX]; /* the initializer of each table that is used */
    bool has_canonical_keys, has_times; /* noted while the keys are described */
};

/* Zeroed memory that lasts as long as the builder, or NULL. */
void *ps_onnx_allocate(struct ps_onnx_exporter *e, size_t count, size_t size);

/* numeric_inputs.c: declares the inputs that hold fields, and computes the features made of
 * them. */
void ps_onnx_add_fields(struct ps_onnx_exporter *e);

/* embedding_tables.c */

/* Declares the inputs that hold hashed keys. */
void ps_onnx_add_keys(struct ps_onnx_exporter *e);
/* Adds each table's encoder and rows. */
void ps_onnx_add_tables(struct ps_onnx_exporter *e);
/* Adds a lookup, whose result is [batch, slots, width]. */
ps_onnx_name ps_onnx_embed(struct ps_onnx_exporter *e, size_t lookup, bool squares);

/* ops.c */

/* Fails, naming the first op that ONNX has no counterpart for. */
PS_MUST_CHECK int ps_onnx_check_ops(const struct ps_graph *graph, const char *model_name,
                                    struct ps_error *err);
void ps_onnx_add_ops(struct ps_onnx_exporter *e);
/* The tensor of a value in our own layout. */
ps_onnx_name ps_onnx_native(struct ps_onnx_exporter *e, ps_value_id id);

/* io_metadata.c: returns the JSON of `pskit.contract`, which the caller frees, or NULL. */
char *ps_onnx_io_metadata(struct ps_onnx_exporter *e);
