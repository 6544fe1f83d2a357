/* Builds a model: runs its text against the data's schema, and gives the computation graph, the
 * parameter layout and the feature columns. pskit-model(5) describes the language.
 *
 * Every process builds the model for itself from the same text, so no graph is ever stored or sent.
 * A model lives in the caller's arena, and is read-only once it is built. */
#pragma once

#include "graph/graph.h"
#include "image/transform.h"
#include "metrics/metric_spec.h"
#include "schema/feature_spec.h"
#include "tensor/param_layout.h"

enum { PS_MODEL_TEXT_MAX = 4 << 20 };

enum ps_model_mode {
    PS_MODEL_TRAIN,   /* with augmentation, dropout, batch statistics and gradients */
    PS_MODEL_EVAL,    /* gives outputs and losses */
    PS_MODEL_PREDICT, /* gives outputs, and needs no label */
};

/* The source's name, with an empty text, in a job whose workers declared their own tensors. */
#define PS_NO_MODEL "declared"

struct ps_model_source {
    const char *name; /* of its file, for messages */
    const char *text;
    struct ps_settings parameters;
};

/* The start of the name of a parameter that keeps a counted number at an earlier value. */
#define PS_KEPT_PREFIX "kept."

/* A number that comes from a count of fields: a parameter's default, or what a tensor is scaled or
 * shifted by. */
struct ps_counted_number {
    const char *key; /* of the parameter that would keep it */
    double value;
    double neutral;      /* the value that has no effect */
    ps_value_id operand; /* the tensor, or 0 for a default */
};

/* The layout is the same in every mode. */
struct ps_model {
    struct ps_graph graph;
    struct ps_layout layout;
    struct ps_schema schema; /* the fields that it reads, numbered as the graph's columns */
    bool *is_read;           /* by field: whether the graph needs it, in this mode */
    struct ps_feature_spec features;
    struct ps_settings defaults; /* job options */
    struct ps_output_spec outputs[PS_OUTPUTS_MAX];
    size_t output_count;
    struct ps_image_transforms images;
    struct ps_metric_specs metrics;
    struct ps_counted_number *counted;
    size_t counted_count;
    bool reads_usage; /* it depends on the fields' usages */
};

/* `data` is the records' schema, or NULL to go by what the text declares. The model points into the
 * arena and into `data`. */
PS_MUST_CHECK int ps_model_build(struct ps_model *model, struct ps_arena *arena,
                                 const struct ps_model_source *source, const struct ps_schema *data,
                                 enum ps_model_mode mode, struct ps_error *err);
