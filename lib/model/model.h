/* Model text in, graph and layout out. pskit-model(5) describes the language. */
#pragma once

#include "base/settings.h"
#include "graph/graph.h"
#include "image/transform.h"
#include "metrics/metric_spec.h"
#include "metrics/output_spec.h"
#include "schema/feature_spec.h"
#include "schema/schema.h"
#include "tensor/layout.h"

enum { PS_MODEL_TEXT_MAX = 4 << 20 };

enum ps_purpose {
    PS_FOR_TRAINING,   /* augments, drops out, uses the batch's moments, gives the gradient */
    PS_FOR_SCORING,    /* gives outputs and losses */
    PS_FOR_PREDICTING, /* gives outputs, and needs no label */
};

/* The name, with an empty text, where the workers have declared the tensors. */
#define PS_NO_MODEL "declared"

struct ps_model_source {
    const char *name; /* of its file, for messages */
    const char *text;
    struct ps_settings parameters;
};

/* The layout is the same for every purpose. */
struct ps_model {
    struct ps_graph graph;
    struct ps_layout layout;
    struct ps_schema schema; /* the fields that it reads, numbered as the graph's columns */
    bool *is_read;           /* by field: the graph needs it, for this purpose */
    struct ps_feature_plan features;
    struct ps_settings defaults; /* job options */
    struct ps_output_spec outlets[PS_OUTLETS_MAX];
    size_t outlet_count;
    struct ps_picture_plan pictures;
    struct ps_metric_specs gauges;
};

/* data is what the records hold, or NULL to go by what the text declares. The model points into
 * the arena and into data. */
PS_MUST_CHECK int ps_model_build(struct ps_model *model, struct ps_arena *arena,
                                 const struct ps_model_source *source, const struct ps_schema *data,
                                 enum ps_purpose purpose, struct ps_error *err);
