/* To add an optimizer, write its ps_update_kernel and give it a row in OPTIMIZERS below.
 *
 * A dense kernel must treat each float alone, as servers cut the weights anywhere. A row optimizer
 * gets one whole row at a time, unless it says that it is elementwise too. */
#include "optim/optimizer.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* The state of a dead unit decays into subnormals and stays there, which is slow on many processors
 * and too small to move a weight. */
static float flush_to_zero(float value)
{
    return fabsf(value) < FLT_MIN ? 0 : value;
}

PS_FOR_EACH_ISA static void sgd(const struct ps_update *u, float *restrict weights,
                                float *restrict unused_first, float *restrict unused_second,
                                const float *restrict gradient, size_t count)
{
    for (size_t i = 0; i < count; i++)
        weights[i] -= u->rate * (gradient[i] + u->l2 * weights[i]);
}

PS_FOR_EACH_ISA static void sgd_momentum(const struct ps_update *u, float *restrict weights,
                                         float *restrict velocity, float *restrict unused,
                                         const float *restrict gradient, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float g = gradient[i] + u->l2 * weights[i];
        velocity[i] = flush_to_zero(u->momentum * velocity[i] + g);
        weights[i] -= u->rate * (u->gradient_share * g + u->velocity_share * velocity[i]);
    }
}

static void prepare_nesterov(struct ps_update *u, const struct ps_optimizer *o, double rate,
                             uint64_t step)
{
    u->gradient_share = 1;
    u->velocity_share = u->momentum;
}

PS_FOR_EACH_ISA static void look_ahead_sgd(const struct ps_update *u, float distance,
                                           const float *const *vectors, float *restrict out,
                                           size_t count)
{
    const float *weights = vectors[0], *velocity = vectors[1];
    for (size_t i = 0; i < count; i++)
        out[i] = weights[i] - distance * velocity[i];
}

static inline float adam_direction(const struct ps_update *u, float first, float second)
{
    return first / (sqrtf(second) * u->bias_correction2 + u->epsilon);
}

PS_FOR_EACH_ISA static void adam(const struct ps_update *u, float *restrict weights,
                                 float *restrict first, float *restrict second,
                                 const float *restrict gradient, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float g = gradient[i] + u->l2 * weights[i];
        first[i] = flush_to_zero(first[i] + u->one_minus_beta1 * (g - first[i]));
        second[i] = flush_to_zero(u->beta2 * second[i] + u->one_minus_beta2 * g * g);
        weights[i] = u->shrink * weights[i] - u->rate * adam_direction(u, first[i], second[i]);
    }
}

static void prepare_adam(struct ps_update *u, const struct ps_optimizer *o, double rate,
                         uint64_t step)
{
    u->rate = (float)(rate / (1 - pow(o->beta1, (double)step)));
    u->bias_correction2 = (float)(1 / sqrt(1 - pow(o->beta2, (double)step)));
    u->momentum = 1 - u->one_minus_beta1;
}

static void prepare_adamw(struct ps_update *u, const struct ps_optimizer *o, double rate,
                          uint64_t step)
{
    prepare_adam(u, o, rate, step);
    u->l2 = 0;
    u->shrink = (float)(1 - rate * o->weight_decay);
}

/* SparseAdam adds epsilon before it corrects the second moment, and Adam afterwards. */
static void prepare_sparse_adam(struct ps_update *u, const struct ps_optimizer *o, double rate,
                                uint64_t step)
{
    prepare_adam(u, o, rate, step);
    u->epsilon *= u->bias_correction2;
}

PS_FOR_EACH_ISA static void look_ahead_adam(const struct ps_update *u, float distance,
                                            const float *const *vectors, float *restrict out,
                                            size_t count)
{
    const float *weights = vectors[0], *first = vectors[1], *second = vectors[2];
    for (size_t i = 0; i < count; i++)
        out[i] = weights[i] - distance * adam_direction(u, first[i], second[i]);
}

PS_FOR_EACH_ISA static void adagrad(const struct ps_update *u, float *restrict weights,
                                    float *restrict squares, float *restrict unused,
                                    const float *restrict gradient, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float g = gradient[i] + u->l2 * weights[i];
        squares[i] += g * g;
        weights[i] -= u->rate * (g / (sqrtf(squares[i]) + u->epsilon));
    }
}

static inline float ftrl_weight(float l1, float l2, float linear, float root)
{
    float excess = fabsf(linear) - l1;
    return excess > 0 ? -copysignf(excess, linear) / (root + l2) : 0;
}

/* FTRL-Proximal. McMahan's z (`linear`) is kept times the learning rate, so that a schedule changes
 * the steps and not the weights. A weight that has had no gradient keeps its initial value. */
PS_FOR_EACH_ISA static void ftrl(const struct ps_update *u, float *restrict weights,
                                 float *restrict linear, float *restrict squares,
                                 const float *restrict gradient, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float before = sqrtf(squares[i]);
        squares[i] += gradient[i] * gradient[i];
        float root = sqrtf(squares[i]);
        linear[i] += u->rate * gradient[i] - (root - before) * weights[i];
        float weight = ftrl_weight(u->l1, u->l2, linear[i], root);
        weights[i] = root > 0 ? weight : weights[i];
    }
}

static void prepare_ftrl(struct ps_update *u, const struct ps_optimizer *o, double rate,
                         uint64_t step)
{
    u->l1 = (float)(o->l1 * o->peak_rate);
    u->l2 = (float)(o->weight_decay * o->peak_rate);
}

/* State that already gives its weight stays as it is. */
static void fit_ftrl_state(const struct ps_update *u, float *row, size_t width)
{
    const float *weights = row, root_min = u->l1 * 0x1p-10f;
    float *linear = row + width, *squares = row + 2 * width;
    for (size_t i = 0; i < width; i++) {
        float root = sqrtf(squares[i]);
        if (ftrl_weight(u->l1, u->l2, linear[i], root) == weights[i])
            continue;
        if (weights[i] == 0) {
            linear[i] = copysignf(u->l1, linear[i]);
            continue;
        }
        /* z holds the weight as its excess over l1, which a tiny root would round away. */
        if (root + u->l2 < root_min) {
            squares[i] = root_min * root_min;
            root = sqrtf(squares[i]);
        }
        linear[i] = -weights[i] * (root + u->l2) - copysignf(u->l1, weights[i]);
    }
}

/* Each row is for DENSE weights, for embedding ROWS or for BOTH, and has a name and then members of
 * struct ps_optimizer_type. It is a macro so that the option tables get the names as constants. */
// clang-format off
#define OPTIMIZERS(DENSE, ROWS, BOTH)                                                              \
    BOTH("sgd", .apply = sgd_momentum, .apply_without_momentum = sgd, .state_count = 1,            \
         .look_ahead = look_ahead_sgd, .is_elementwise = true,                                     \
         .lr = "0.01", .momentum = "0", .weight_decay = "0", .epsilon = "1e-8")                    \
    DENSE("nesterov", .apply = sgd_momentum, .apply_without_momentum = sgd, .state_count = 1,      \
          .prepare = prepare_nesterov, .look_ahead = look_ahead_sgd,                               \
          .variant_of = "sgd", .momentum = "0.9")                                                  \
    DENSE("adam", .apply = adam, .prepare = prepare_adam, .look_ahead = look_ahead_adam,           \
          .state_count = 2, .lr = "0.001")                                                         \
    DENSE("adamw", .apply = adam, .prepare = prepare_adamw, .look_ahead = look_ahead_adam,         \
          .variant_of = "adam", .state_count = 2, .lr = "0.001", .weight_decay = "0.01")           \
    BOTH("adagrad", .apply = adagrad, .state_count = 1, .epsilon = "1e-10",                        \
         .is_elementwise = true)                                                                   \
    ROWS("adam", .apply = adam, .prepare = prepare_sparse_adam, .state_count = 2, .lr = "0.001",   \
         .is_elementwise = true)                                                                   \
    ROWS("ftrl", .apply = ftrl, .prepare = prepare_ftrl, .fit_state = fit_ftrl_state,              \
         .state_count = 2, .takes_l1 = true, .is_elementwise = true)
// clang-format on

#define TYPE(...) {__VA_ARGS__},
#define NAME(name, ...) "|" name
#define SKIP(...)

static const struct ps_optimizer_type dense_types[] = {OPTIMIZERS(TYPE, SKIP, TYPE){0}};
static const struct ps_optimizer_type row_types[] = {OPTIMIZERS(SKIP, TYPE, TYPE){0}};
const char ps_dense_optimizer_names[] = OPTIMIZERS(NAME, SKIP, NAME);
const char ps_row_optimizer_names[] = OPTIMIZERS(SKIP, NAME, NAME);

/* The last has no name. */
static const struct ps_optimizer_type *types_for(bool is_for_rows)
{
    return is_for_rows ? row_types : dense_types;
}

const struct ps_optimizer_type *ps_optimizer_type_of(const struct ps_optimizer *o)
{
    return &types_for(o->is_for_rows)[o->kind];
}

const char *ps_optimizer_name(const struct ps_optimizer *o)
{
    return ps_optimizer_type_of(o)->name;
}

static const char *text_or(const char *text, const char *fallback)
{
    return text ? text : fallback;
}

struct ps_optimizer_type ps_optimizer_defaults(const struct ps_optimizer *o)
{
    struct ps_optimizer_type type = *ps_optimizer_type_of(o);
    type.lr = text_or(type.lr, dense_types->lr);
    type.momentum = text_or(type.momentum, dense_types->momentum);
    type.weight_decay = text_or(type.weight_decay, dense_types->weight_decay);
    type.epsilon = text_or(type.epsilon, dense_types->epsilon);
    return type;
}

int ps_optimizer_find(const char *name, bool is_for_rows)
{
    const struct ps_optimizer_type *types = types_for(is_for_rows);
    for (int kind = 0; types[kind].name; kind++)
        if (strcmp(types[kind].name, name) == 0)
            return kind;
    return -1;
}

static const char *family_of(const struct ps_optimizer *o)
{
    return text_or(ps_optimizer_type_of(o)->variant_of, ps_optimizer_name(o));
}

unsigned ps_optimizer_row_kind(const struct ps_optimizer *dense)
{
    int kind = ps_optimizer_find(ps_optimizer_name(dense), true);
    if (kind < 0)
        kind = ps_optimizer_find(family_of(dense), true);
    return (unsigned)PS_MAX(kind, 0);
}

static bool takes_momentum(const struct ps_optimizer_type *type)
{
    return type->apply_without_momentum != NULL;
}

static bool omits_velocity(const struct ps_optimizer *o)
{
    return takes_momentum(ps_optimizer_type_of(o)) && o->momentum == 0;
}

int ps_optimizer_check(const struct ps_optimizer *o, struct ps_error *err)
{
    const struct ps_optimizer_type *type = ps_optimizer_type_of(o);
    bool refuses_l1 = o->l1 > 0 && !type->takes_l1;
    if (!refuses_l1 && (o->momentum == 0 || takes_momentum(type)))
        return 0;
    ps_error_set(err, PS_ERROR_USAGE, "%s is for", refuses_l1 ? "l1" : "--momentum");
    size_t listed_count = 0;
    for (const struct ps_optimizer_type *other = types_for(o->is_for_rows); other->name; other++)
        if (refuses_l1 ? other->takes_l1 : takes_momentum(other))
            ps_error_append(err, "%s %s", listed_count++ ? " and" : "", other->name);
    if (refuses_l1)
        ps_error_append(err, ", and its optimizer is %s; set l1=0", type->name);
    else
        ps_error_append(err, ", and the optimizer is %s", type->name);
    return -1;
}

bool ps_optimizer_has_momentum(const struct ps_optimizer *o)
{
    const struct ps_optimizer_type *type = ps_optimizer_type_of(o);
    return type->look_ahead && (takes_momentum(type) ? o->momentum : o->beta1) != 0;
}

double ps_optimizer_momentum_damping(const struct ps_optimizer *o)
{
    return fmax(1 - o->momentum, 0.01);
}

size_t ps_optimizer_state_count(const struct ps_optimizer *o)
{
    size_t count = ps_optimizer_type_of(o)->state_count;
    return omits_velocity(o) ? count - 1 : count;
}

bool ps_optimizer_shares_state(const struct ps_optimizer *o, const struct ps_optimizer *other)
{
    return ps_optimizer_state_count(o) == ps_optimizer_state_count(other) &&
           strcmp(family_of(o), family_of(other)) == 0;
}

struct ps_update ps_update_of(const struct ps_optimizer *o, double rate, uint64_t step)
{
    const struct ps_optimizer_type *type = ps_optimizer_type_of(o);
    struct ps_update update = {.type = type,
                               .apply =
                                   omits_velocity(o) ? type->apply_without_momentum : type->apply,
                               .rate = (float)rate,
                               .epsilon = (float)o->epsilon,
                               .l2 = (float)o->weight_decay,
                               .shrink = 1,
                               .momentum = (float)o->momentum,
                               .velocity_share = 1,
                               .one_minus_beta1 = (float)(1 - o->beta1),
                               .beta2 = (float)o->beta2,
                               .one_minus_beta2 = (float)(1 - o->beta2)};
    if (type->prepare)
        type->prepare(&update, o, rate, step);
    return update;
}

void ps_update_look_ahead(const struct ps_update *u, double step_count, const float *const *vectors,
                          float *out, size_t count)
{
    /* The velocity decays geometrically. */
    double kept = u->momentum;
    double sum = kept < 1 ? kept * (1 - pow(kept, step_count)) / (1 - kept) : step_count;
    u->type->look_ahead(u, (float)(u->rate * sum), vectors, out, count);
}
