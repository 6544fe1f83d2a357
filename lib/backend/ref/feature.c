/* Reference kernels for the rows of tables, and for surveys of numbers. */
#include "backend/ref/kernel.h"
#include "schema/feature_spec.h"
#include "tensor/table_spec.h"

#include <math.h>

static void embed(const struct ps_ref_call *c)
{
    const struct ps_picks *picks = (const void *)c->in[0];
    const struct ps_row_set *rows = (const void *)c->in[1];
    size_t width = c->a->out.channels, size = ps_extent_count(c->a->out);
    memset(c->out[0], 0, c->count * size * sizeof(float));
    for (size_t r = 0; r < c->count; r++) {
        for (const struct ps_pick *p = picks[r].first; p < picks[r].end; p++) {
            for (size_t k = 0; k < width; k++) {
                float term = p->weight * rows->values[p->row * width + k];
                c->out[0][r * size + p->slot * width + k] += c->a->squares ? term * term : term;
            }
        }
    }
}

static void embed_gradient(const struct ps_ref_call *c)
{
    const struct ps_picks *picks = (const void *)c->in[1];
    const struct ps_row_set *rows = (const void *)c->in[2];
    size_t width = c->a->out.channels, size = ps_extent_count(c->a->out);
    for (size_t i = 0; !c->a->adds && i < rows->count * width; i++)
        rows->gradient[i] = 0;
    for (size_t r = 0; r < c->count; r++) {
        for (const struct ps_pick *p = picks[r].first; p < picks[r].end; p++) {
            for (size_t k = 0; k < width; k++) {
                size_t at = p->row * width + k;
                float slope = p->weight * (c->a->squares ? 2 * p->weight * rows->values[at] : 1);
                rows->gradient[at] += slope * c->in[0][r * size + p->slot * width + k];
            }
        }
    }
}

static void pairs(const struct ps_ref_call *c)
{
    size_t width = c->a->in.channels, slots = ps_extent_pixels(c->a->in);
    for (size_t i = 0; i < c->count * width; i++) {
        const float *x = c->in[0] + i / width * slots * width + i % width;
        double sum = 0;
        for (size_t a = 0; a < slots; a++)
            for (size_t b = 0; b < a; b++)
                sum += (double)x[a * width] * x[b * width];
        c->out[0][i] = (float)sum;
    }
}

static void pairs_gradient(const struct ps_ref_call *c)
{
    size_t width = c->a->in.channels, size = ps_extent_count(c->a->in);
    for (size_t i = 0; i < ps_ref_total(c); i++) {
        double others = 0;
        for (size_t k = i / size * size + i % width; k / size == i / size; k += width)
            others += k == i ? 0 : c->in[1][k];
        c->out[0][i] = (float)(others * c->in[0][i / size * width + i % width]);
    }
}

static float surveyed(const struct ps_ref_call *c, size_t row, size_t i)
{
    size_t size = ps_extent_count(c->a->in);
    return c->in[1][row * size + i % size];
}

static void survey(const struct ps_ref_call *c)
{
    size_t size = ps_extent_count(c->a->in);
    for (size_t k = 0; k < size; k++) {
        double count = surveyed(c, PS_SURVEY_COUNT, k), mean = surveyed(c, PS_SURVEY_MEAN, k);
        double variance = pow(surveyed(c, PS_SURVEY_DEVIATION, k), 2);
        for (size_t i = k; i < ps_ref_total(c); i += size) {
            if (isnan(c->in[0][i]))
                continue;
            double step = (c->in[0][i] - mean) / (count + 1);
            variance = count * (variance / (count + 1) + step * step);
            mean += step;
            count++;
        }
        const double rows[PS_SURVEY_ROWS] = {count, mean, sqrt(variance)};
        for (size_t row = 0; row < PS_SURVEY_ROWS; row++)
            c->out[0][row * size + k] = c->out[1][row * size + k] = (float)rows[row];
    }
}

static void standardize(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = ps_standardize(c->in[0][i], surveyed(c, PS_SURVEY_MEAN, i),
                                      surveyed(c, PS_SURVEY_DEVIATION, i));
}

static void rescale(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] =
            c->in[0][i] * surveyed(c, PS_SURVEY_DEVIATION, i) + surveyed(c, PS_SURVEY_MEAN, i);
}

static void rescale_gradient(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = c->in[0][i] * surveyed(c, PS_SURVEY_DEVIATION, i);
}

ps_ref_kernel *const ps_ref_feature[PS_OP_COUNT] = {
    [PS_OP_EMBED] = embed,     [PS_OP_EMBED_GRADIENT] = embed_gradient,
    [PS_OP_PAIRS] = pairs,     [PS_OP_PAIRS_GRADIENT] = pairs_gradient,
    [PS_OP_SURVEY] = survey,   [PS_OP_STANDARDIZE] = standardize,
    [PS_OP_RESCALE] = rescale, [PS_OP_RESCALE_GRADIENT] = rescale_gradient,
};
