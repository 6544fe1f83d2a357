/* A checkpoint over a data set, in this process. */
#pragma once

#include "base/log.h"
#include "format/checkpoint.h"
#include "role/engine.h"

/* The model's outputs for some records in a row. */
struct ps_predictions {
    uint64_t first;
    size_t count, class_count;
    const float *outputs; /* [count, class_count] */
    const char *output_name;
    const struct ps_field *label; /* it may have fewer classes than the model has outputs */
};

struct ps_score_terms {
    struct ps_device device;
    struct ps_dataset *data;
    size_t batch_size;
    uint64_t batch_count_max; /* 0 for all */
    const struct ps_log *log;

    /* Optional. Given this, the data may lack labels, and the metrics then stay empty. */
    int (*predicted)(void *context, const struct ps_predictions *predictions, struct ps_error *err);
    void *context;
};

/* It reads and checks the whole checkpoint first. */
PS_MUST_CHECK int ps_score(const struct ps_score_terms *terms, struct ps_checkpoint *checkpoint,
                           struct ps_metrics *metrics, struct ps_error *err);
