/* The per-channel work of an elementwise chain, once a batch: folds bias and batch norm into a few
 * factors before the pass, and turns the partial sums into outputs after it. */
#include "backend/cpu/kernels/fused_elementwise_layout.h"

#include <math.h>

struct ps_cpu_needs ps_chain_needs(const struct ps_fused_op *fused)
{
    struct ps_cpu_needs needs = needs_up_to(fused, PS_EPILOGUE + 1);
    needs.sub_batch_records = CHUNK / ps_extent_count(fused->attributes->in);
    return needs;
}

static float input_at(const struct ps_cpu_call *c, const struct ps_node *node, size_t input,
                      size_t channel)
{
    return c->at[node->inputs[input]][channel];
}

static double inverse_deviation(const struct ps_cpu_call *c, const struct ps_node *node,
                                size_t variance_input, size_t channel)
{
    return 1 / sqrt((double)input_at(c, node, variance_input, channel) + node->attributes.epsilon);
}

static double norm_scale(const struct ps_cpu_call *c, const struct ps_node *norm, size_t channel)
{
    return input_at(c, norm, 3, channel) * inverse_deviation(c, norm, 2, channel);
}

float ps_chain_folded_scale(const struct ps_cpu_call *c, size_t channel)
{
    return is_folded(c->fused, PS_EPILOGUE)
               ? (float)norm_scale(c, c->fused->epilogue.steps[PS_CHAIN_NORM], channel)
               : 1;
}

static void find_factors(const struct ps_cpu_call *c, enum ps_chain_position position, size_t k,
                         double *factors)
{
    const struct ps_node *const *steps = chain_of(c->fused, position)->steps;
    const struct ps_node *norm_gradient = steps[PS_CHAIN_NORM_GRADIENT],
                         *norm = steps[PS_CHAIN_NORM];
    double bias = steps[PS_CHAIN_BIAS] ? input_at(c, steps[PS_CHAIN_BIAS], 1, k) : 0;
    factors[SHIFTS] = bias;
    if (norm_gradient) {
        double count = (double)(c->batch_count * ps_extent_pixels(norm_gradient->attributes.in));
        double inverse = inverse_deviation(c, norm_gradient, 3, k);
        factors[PASS_FACTORS] = input_at(c, norm_gradient, 4, k) * inverse;
        factors[CENTRES] = input_at(c, norm_gradient, 2, k);
        factors[SCALES] =
            -factors[PASS_FACTORS] * inverse * input_at(c, norm_gradient, 5, k) / count;
        factors[SHIFTS] = -input_at(c, norm_gradient, 6, k) / count;
    } else if (norm) {
        factors[CENTRES] = input_at(c, norm, 1, k) - bias;
        factors[SCALES] = norm_scale(c, norm, k);
        factors[SHIFTS] = input_at(c, norm, 4, k) -
                          (is_folded(c->fused, position) ? factors[CENTRES] * factors[SCALES] : 0);
    }
    if (steps[PS_CHAIN_SUM] && steps[PS_CHAIN_SUM]->op == PS_OP_BATCH_NORM_WEIGHT_GRADIENT)
        factors[MEANS] = input_at(c, steps[PS_CHAIN_SUM], 2, k);
}

void ps_chain_prepare(const struct ps_cpu_call *c)
{
    for (enum ps_chain_position position = PS_PROLOGUE; position <= PS_EPILOGUE; position++) {
        struct ps_extent extent = extent_of(c->fused, position);
        float *rows = c->prepared + needs_up_to(c->fused, position).prepared / sizeof(float);
        size_t length = row_length(extent), end;
        for (size_t k = ps_cpu_share(c, length, &end); k < end; k++) {
            double factors[FACTOR_ROWS] = {0};
            if (k < extent.channels)
                find_factors(c, position, k, factors);
            for (size_t row = 0; row < FACTOR_ROWS; row++)
                rows[row * length + k] = (float)factors[row];
        }
    }
}

static void finish_channel(const struct ps_cpu_call *c, const struct ps_node *sum, size_t k,
                           double first, double second)
{
    float *out = c->at[sum->outputs[0]], *other = c->at[sum->outputs[1]];
    if (sum->op == PS_OP_MOMENTS) {
        double count = (double)(c->batch_count * ps_extent_pixels(sum->attributes.in));
        double mean = first / count, variance = second / count - mean * mean;
        out[k] = (float)mean;
        other[k] = (float)(variance < 0 ? 0 : variance);
    } else if (sum->op == PS_OP_BATCH_NORM_WEIGHT_GRADIENT) {
        out[k] = (float)(second * inverse_deviation(c, sum, 3, k));
        other[k] = (float)first;
    } else {
        out[k] = (float)first;
    }
}

void ps_chain_finish(const struct ps_cpu_call *c)
{
    for (enum ps_chain_position position = PS_PROLOGUE; position <= PS_EPILOGUE; position++) {
        const struct ps_node *sum = chain_of(c->fused, position)->steps[PS_CHAIN_SUM];
        struct ps_extent extent = extent_of(c->fused, position);
        const uint8_t *partial = c->partial + needs_up_to(c->fused, position).partial;
        size_t end;
        for (size_t k = ps_cpu_share(c, extent.channels, &end); sum && k < end; k++) {
            double first = 0, second = 0;
            for (size_t group = 0; group < c->group_count; group++) {
                const double *totals = (const void *)(partial + group * c->group_step);
                first += totals[k];
                second += totals[row_length(extent) + k];
            }
            finish_channel(c, sum, k, first, second);
        }
    }
}
