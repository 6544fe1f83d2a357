#include "cases.h"

#include "../unit/check.h"

#include "base/random.h"

/* An op's gradient for its input is only needed behind a layer with weights. trial.c has the
 * fields beside x. */
// clang-format off
static const struct op_case listed[] = {
    {"x = x | pad_crop(2) | flip | normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4])", PS_U8, {3, {6, 7, 3}}, 9},
    {"x = x | pad_crop(9) | normalize(0.5, 2)", PS_I16, {3, {4, 4, 19}}, 20},
    {"x = x | dense(300) | relu | dropout(0.3) | dense(7, bias=false)", PS_F64, {1, {11}}, 70},
    {"x = x | dense(6) | batch_norm | relu", PS_I8, {2, {3, 4}}, 5},
    {"x = x | dense(3) | batch_norm", PS_I32, {1, {3}}, 1},
    {"x = x | normalize(-100, 1) | conv(16, 1) | batch_norm", PS_F32, {3, {5, 5, 2}}, 4},
    {"x = x | conv(16, 3, pad=1) | conv(32, 3, 2, 1) | batch_norm | conv(64, 3, pad=1) | mean_pool", PS_F32, {3, {8, 8, 3}}, 3},
    {"x = x | conv(112, 1) | conv(16, 3, pad=1)", PS_F32, {3, {3, 5, 1}}, 2},
    {"x = x | conv(16, 3) | conv(16, 3, pad=1)", PS_F32, {3, {23, 26, 1}}, 1},
    {"x = x | conv(5, 3, pad=1) | conv(7, 2, 2) | batch_norm", PS_F32, {3, {7, 6, 2}}, 18},
    {"x = x | conv(16, 7, 2, 3) | max_pool(3, 2, 1) | conv(32, 1, 2)", PS_F32, {3, {15, 13, 3}}, 2},
    {"x = x | conv(9, 2) | relu | max_pool(2)", PS_F32, {3, {8, 9, 1}}, 3},
    {"x = x | conv(4, 1)\nx = x + x + conv(x, 4, 3, pad=1)", PS_F32, {3, {4, 4, 2}}, 3},
    {"x = x | conv(16, 3, pad=1, bias=false) | batch_norm | relu\n"
     "y = x | conv(32, 3, 2, 1, false) | batch_norm | relu | conv(32, 3, pad=1) | batch_norm\n"
     "x = y + shortcut(x, 32, 2) | relu | mean_pool", PS_U8, {3, {7, 7, 3}}, 17},
    {"x = x | conv(3, 1) | shortcut(8, 3)", PS_F32, {3, {7, 5, 2}}, 2},
    {"x = x | conv(19, 1) | relu | max_pool(2) | conv(16, 1) | max_pool(2)", PS_F32, {3, {8, 4, 1}}, 2},
    {"x = x | conv(16, 1) | batch_norm | relu\n"
     "y = x | conv(16, 3, pad=1, bias=false) | batch_norm | relu | conv(16, 3, pad=1) | batch_norm\n"
     "x = y + x | relu | conv(32, 3, pad=1) | mean_pool", PS_F32, {3, {4, 4, 2}}, 19},
    {"x = x | conv(30, 1) | conv(45, 3, pad=2) | conv(80, 3) | mean_pool", PS_F32, {3, {9, 10, 1}}, 1},
    {"x = x | normalize(0, 0.2) | dense(21) | sigmoid | dense(18) | layer_norm | gelu | dense(9) | tanh", PS_F32, {1, {5}}, 40},
    {"x = x | normalize(0, 0.01) | dense(40)\nx = concat(tanh(x), sigmoid(x), gelu(x) | layer_norm)", PS_F32, {1, {3}}, 6},
    {"y = x | conv(5, 1)\nx = concat(x, y, y) | layer_norm | conv(4, 3) | gelu", PS_F32, {3, {4, 5, 2}}, 3},
    {"x = x | dense(8)\nsmoothing = 0.2", PS_F32, {1, {4}}, 7},
    {"x = x | conv(256, 1) | conv(256, 1) | conv(3, 2, pad=1) | conv(256, 3, 2, 1)", PS_F32, {3, {2, 3, 2}}, 2},
    {"x = x | conv(66, 1) | batch_norm | relu | conv(8, 1, 2) | batch_norm | mean_pool", PS_F32, {3, {31, 19, 1}}, 2},
    {"x = x | conv(5, 1) | conv(12, 1, 3) | conv(7, 1) | mean_pool", PS_F32, {3, {37, 20, 1}}, 2},
    {"x = x | conv(260, 1) | batch_norm | relu | conv(113, 3, 2, 1) | batch_norm | mean_pool", PS_F32, {3, {3, 5, 1}}, 19},
    {"x = x | conv(515, 1) | conv(514, 1) | mean_pool", PS_F32, {3, {1, 3, 1}}, 1},
    {"x = x | conv(514, 1) | mean_pool", PS_F32, {3, {1, 2, 515}}, 1},
    {"x = x | conv(132, 1) | conv(129, 3, pad=1) | mean_pool", PS_F32, {3, {4, 4, 1}}, 3},
    {"freeze \"a\"\ny = x | conv(5, 1) | a: conv(4, 3, pad=1, bias=false)\nx = y + conv(x, 4, 1, bias=false)", PS_F32, {3, {4, 4, 2}}, 2},
    {"x = x | conv(300, 1) | batch_norm | conv(2, 1) | batch_norm", PS_F32, {3, {2, 11, 3}}, 2},
    {"x = x | dense(112) | dense(48) | tanh | dense(16) | dense(176, bias=false)", PS_F32, {1, {32}}, 71},
    {"x = x | conv(8, 1) | dense(64) | dense(32)", PS_F32, {3, {2, 3, 1}}, 8},
    {"k = categories(\"ids\")\nv = k | embed(64, 0.5)\nx = concat(x, pairs(v), sum(embed(k, 1, 0.5), 0), dense(v, 8))", PS_F32, {1, {2}}, 70},
    {"x = x | dense(2 * 5) | reshape([2, 5]) | dots", PS_F32, {1, {3}}, 3},
    {"x = x | dense(35 * 2) | reshape([35, 2]) | dots", PS_F32, {1, {2}}, 5},
    {"x = categories(\"tags* ids\") | embed(37, 0.3) | dots", PS_F32, {0}, 67},
    {"x = categories(\"tags* ids\") + buckets(\"amounts\", digits=1) | embed(19, 0.5) | pairs", PS_F32, {0}, 23},
    {"k = categories(\"tags*\", \"mean\")\nx = concat(v: embed(k, 37, 0.5), v: embed(k, 37, 0.5, true)) | tanh", PS_F32, {0}, 9},
    {"x = concat(v: embed(categories(\"ids\"), 3, 0.5, true) | flatten, v: embed(categories(\"tags\"), 3, 0.5) | flatten)", PS_F32, {0}, 5},
    {"freeze \"a\"\nk = categories(\"ids\")\nx = a: embed(k, 5, 0.5) * b: embed(k, 5, 0.5)", PS_F32, {0}, 4},
    {"x = concat(x, numbers(\"amounts\"), missing(\"amounts\"), numbers(\"x\", log=true)) | dense(4)", PS_F32, {1, {70}}, 21},
    {"x = x | dense(6)\noutput z = x | dense(2) | rescale(label(\"goal\"))\nloss squared_error(z, label(\"goal\"), \"mass\") / 4", PS_F32, {1, {3}}, 18},
    {"x = x | dense(6)\noutput z = x | dense(2)\nloss binary_cross_entropy(z, label(\"goal\"), 0.1, [0.5, 3], \"mass\")", PS_F32, {1, {3}}, 18},
    {"x = x | dense(5)\nloss cross_entropy(x, label(), 0.3, [1, 2, 0, 4, 0.5], \"mass\")", PS_F32, {1, {3}}, 11},
    {"x = x | dense(20)\nx = exp(x) + log(2 + tanh(x)) - sqrt(square(x) + 1) / (3 + sigmoid(x)) * abs(x + 9)", PS_F32, {1, {3}}, 19},
    {"x = x | dense(60) | reshape([3, 4, 5]) | softmax\nx = x * sum(x, 0) + mean(x) - (mean(x, 1) | reshape([3, 1, 5]))", PS_F32, {1, {3}}, 17},
    {"x = x | dense(60) | reshape([3, 4, 5]) | log_softmax | channels_first\nx = softplus(x + 2) | reshape([3, 20]) | channels_last", PS_F32, {1, {3}}, 17},
    {"x = x | conv(18, 1) | bias\nx = slice(x, 1, 2, 0) * slice(x, 0, 2, 0) * slice(slice(x, 7), 0, 1, 0) | sum(-1)", PS_F32, {3, {3, 2, 2}}, 3},
    {"x = x | dense(531) | tanh | dense(83) | dense(1) | dense(49)", PS_F32, {1, {37}}, 13},
    {"x = x | dense(1027, bias=false) | dense(33) | dense(3)", PS_F32, {1, {1}}, 1},
    {"x = x | dense(150) | relu | dense(130) | relu | dense(4) | relu | dense(2)", PS_F32, {1, {7}}, 11},
    {"x = x | dense(1500) | relu | dense(1401) | relu", PS_F32, {1, {2}}, 2},
    {"k = categories(\"ids tags*\")\nv = k | embed(16, 0.5)\nx = sum(embed(k, 1, 0.5), 0) + sum(pairs(v)) + (v | dense(7) | tanh | dense(1))", PS_F32, {0}, 1101},
    {"k = categories(\"ids tags*\")\nv = k | t: embed(10, 0.5)\nx = square(sum(v, 0)) - sum(t: embed(k, 10, 0.5, true), 0) + dense(v, 10)", PS_F32, {0}, 1027},
    {"k = categories(\"tags* ids\")\nx = concat(sum(embed(k, 127, 0.5), 0), pairs(embed(k, 8, 0.5)), mean(embed(k, 2, 0.5), 0), sum(embed(k, 4, 0.5), 1))", PS_F32, {0}, 67},
    {"v = categories(\"ids\") | embed(33, 0.5)\noutput z = v\nx = concat(sum(v, 0), pairs(v))", PS_F32, {0}, 1},
    {"freeze \"b c d e\"\nx = x | conv(16, 1) | b: conv(16, 3, pad=1) | c: batch_norm | tanh | d: layer_norm | e: dense(7)", PS_F32, {3, {4, 4, 2}}, 5},
    {"freeze \"a b\"\nx = x | a: conv(16, 3) | b: batch_norm | relu | conv(16, 3, pad=1) | batch_norm", PS_F32, {3, {6, 6, 2}}, 5},
};
// clang-format on

size_t op_listed_count(void)
{
    return PS_COUNT_OF(listed);
}

bool op_case_has_kinks(const struct op_case *c)
{
    return strstr(c->body, "relu") || strstr(c->body, "max_pool");
}

static size_t draw(uint64_t *seed, size_t count)
{
    *seed = ps_random_draw(*seed, 0);
    return *seed % count;
}

/* Layers of one shape in any order, with branches, so that each way of fusing them occurs. */
static struct op_case random_network(uint64_t seed)
{
    static const char *const layers[] = {
        "x | batch_norm",
        "x | relu",
        "x + y",
        "y + x | relu",
        "x + x",
        "x | conv(w, 1)",
        "x | batch_norm | relu",
        "x | conv(w, 3, pad=1, bias=false)",
        "x | conv(w, 3, pad=1)",
        "x + conv(x, w, 3, pad=1)",
        "x + batch_norm(conv(y, w, 1))",
    };
    static const size_t widths[] = {3, 16, 20};
    struct op_case c = {"", PS_F32, {3, {4, 3 + draw(&seed, 2), 2}}, 2 + draw(&seed, 3)};
    size_t length = (size_t)snprintf(c.body, sizeof c.body, "w = %zu\nx = x | conv(w, 1)\ny = x",
                                     widths[draw(&seed, PS_COUNT_OF(widths))]);
    for (size_t i = 0; i < 7; i++)
        length += (size_t)snprintf(c.body + length, sizeof c.body - length, "\nx = %s%s",
                                   layers[draw(&seed, PS_COUNT_OF(layers))],
                                   draw(&seed, 4) ? "" : "\ny = x");
    return c;
}

/* Likewise for small records, so that each way of sharing their memory occurs. */
static struct op_case random_formula(uint64_t seed)
{
    static const char *const layers[] = {
        "x + y",
        "y - x",
        "x * tanh(y)",
        "square(x) / 2",
        "x + 1",
        "x | bias",
        "x | softmax",
        "x | layer_norm",
        "x | dropout(0.2)",
        "x + mean(y, 0)",
        "x * sigmoid(pairs(y))",
        "x + t: embed(k, w, 0.5)",
        "x | dense(3 * w) | reshape([3, w])",
        "concat(x, y) | slice(2, w)",
    };
    static const size_t widths[] = {5, 16, 32};
    struct op_case c = {"", PS_F32, {0}, 1 + draw(&seed, 40)};
    size_t length = (size_t)snprintf(
        c.body, sizeof c.body, "w = %zu\nk = categories(\"ids\")\nx = k | t: embed(w, 0.5)\ny = x",
        widths[draw(&seed, PS_COUNT_OF(widths))]);
    for (size_t i = 0; i < 7; i++)
        length += (size_t)snprintf(c.body + length, sizeof c.body - length, "\nx = %s%s",
                                   layers[draw(&seed, PS_COUNT_OF(layers))],
                                   draw(&seed, 4) ? "" : "\ny = x");
    snprintf(c.body + length, sizeof c.body - length, "\noutput z = %s",
             draw(&seed, 2) ? "x" : "y");
    return c;
}

static struct op_case random_convolution(size_t index)
{
    static const size_t widths[] = {1, 3, 4, 8, 12, 16, 24, 32, 48, 64, 80};
    size_t draws[8];
    for (size_t i = 0; i < PS_COUNT_OF(draws); i++)
        draws[i] = ps_random_draw(ps_random_draw(0, index), i);
    size_t size = 1 + draws[0] % 5, pad = draws[1] % size,
           least = size > 2 * pad ? size - 2 * pad : 1;
    struct op_case c = {
        "", PS_F32, {3, {least + draws[2] % 7, least + draws[3] % 7, 2}}, 1 + draws[4] % 3};
    snprintf(c.body, sizeof c.body, "x = x | conv(%zu, 1) | conv(%zu, %zu, %zu, %zu)",
             widths[draws[5] % PS_COUNT_OF(widths)], widths[draws[6] % PS_COUNT_OF(widths)], size,
             1 + draws[7] % 4, pad);
    return c;
}

/* Sizes around the edges of vectors, panels and tiles. */
static struct op_case random_dense(uint64_t seed)
{
    static const size_t sizes[] = {1, 2, 4, 5, 15, 16, 17, 31, 33, 47, 49, 64, 65, 97, 145};
    static const size_t counts[] = {1, 2, 3, 5, 8, 12, 13, 31, 66, 129};
    struct op_case c = {"", PS_F32, {1, {sizes[draw(&seed, PS_COUNT_OF(sizes))]}}};
    size_t first = sizes[draw(&seed, PS_COUNT_OF(sizes))];
    size_t second = sizes[draw(&seed, PS_COUNT_OF(sizes))];
    c.count = counts[draw(&seed, PS_COUNT_OF(counts))];
    const char *activation = draw(&seed, 3) ? "" : " | relu";
    snprintf(c.body, sizeof c.body, "x = x | dense(%zu)%s | dense(%zu)", first, activation, second);
    return c;
}

struct op_case op_case_at(size_t index)
{
    if (index < PS_COUNT_OF(listed))
        return listed[index];
    if (index % 7 == 0)
        return random_formula(index);
    if (index % 5 == 0)
        return random_dense(index);
    return index % 3 ? random_convolution(index) : random_network(index);
}
