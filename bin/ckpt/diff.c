/* ps-ckpt diff: compares two checkpoints, tensor by tensor and table by table. */
#include "commands.h"

#include "checkpoint/diff.h"

#include <math.h>

struct diff_options {
    double tolerance;
};

// clang-format off
static const struct ps_option diff_options[] = {
    {"tolerance", PS_OPTION_FLOAT, offsetof(struct diff_options, tolerance), "X",
     "fail if any value differs by more than X", NULL, 0, 1e300},
    {0},
};
// clang-format on

static double relative_size(const struct ps_difference *d)
{
    return d->squares == 0 ? 0 : sqrt(d->squares / d->first_squares);
}

static bool is_same(const struct ps_difference *d)
{
    return d->is_compared &&
           d->changed_count + d->unmatched_counts[0] + d->unmatched_counts[1] == 0;
}

static json_t *describe(const struct ps_difference *d)
{
    json_t *shapes = json_array();
    for (size_t i = 0; i < 2; i++)
        json_array_append_new(shapes, d->is_in[i] ? ps_json_shape(&d->shapes[i]) : json_null());
    json_t *object =
        json_pack("{s:o, s:s, s:b, s:o}", "name", ps_json_text(d->name), "kind",
                  d->is_table ? "table" : "tensor", "same", is_same(d), "shapes", shapes);
    if (d->is_compared)
        json_object_update_new(object,
                               json_pack("{s:o, s:o, s:o, s:o}", "count", ps_json_count(d->count),
                                         "changed", ps_json_count(d->changed_count), "max",
                                         ps_json_float(d->max_difference), "relative",
                                         ps_json_float(relative_size(d))));
    if (d->is_compared && d->is_table)
        json_object_update_new(object, json_pack("{s:o, s:o}", "removed",
                                                 ps_json_count(d->unmatched_counts[0]), "added",
                                                 ps_json_count(d->unmatched_counts[1])));
    return object;
}

static void print_difference(const struct ps_difference *d)
{
    cli_print("%s", d->name);
    if (!d->is_in[0] || !d->is_in[1])
        printf(": only in the %s", d->is_in[0] ? "first" : "second");
    else if (!d->is_compared)
        printf(": %s against %s", ps_shape_to_text(&d->shapes[0]).text,
               ps_shape_to_text(&d->shapes[1]).text);
    else
        printf(": max %.3g, relative %.3g; %ju of %ju %s differ", d->max_difference,
               relative_size(d), (uintmax_t)d->changed_count, (uintmax_t)d->count,
               d->is_table ? "rows" : "values");
    if (d->is_compared && d->is_table)
        printf(", %ju removed, %ju added", (uintmax_t)d->unmatched_counts[0],
               (uintmax_t)d->unmatched_counts[1]);
    printf("\n");
}

static int report(struct cli *cli, struct ps_checkpoint **pair)
{
    struct ps_differences all;
    if (ps_checkpoint_compare(&all, &cli->arena, pair[0], pair[1], &cli->err) < 0)
        return -1;
    const struct diff_options *o = cli->options;
    size_t differing_count = 0, excess_count = 0;
    for (const struct ps_difference *d = all.items; d < all.items + all.count; d++) {
        if (!is_same(d))
            differing_count++;
        if (!d->is_compared || d->max_difference > o->tolerance)
            excess_count++;
        if (cli->common.json && cli_print_json(cli, describe(d)) < 0)
            return -1;
        if (!cli->common.json && !is_same(d))
            print_difference(d);
    }
    if (!cli->common.json)
        printf("%zu of %zu tensors and tables differ\n", differing_count, all.count);
    if (excess_count == 0 || !cli_given(cli, "tolerance"))
        return 0;
    if (cli_flush(cli) < 0)
        return -1;
    return ps_fail(&cli->err, "%zu of %zu tensors and tables differ by more than %g", excess_count,
                   all.count, o->tolerance);
}

static int diff(struct cli *cli)
{
    return ckpt_with_all(cli, report);
}

// clang-format off
const struct cli_command ckpt_diff = {
    .verb = "diff", .operands = "CHECKPOINT CHECKPOINT", .run = diff,
    .summary = "Compares the tensors and embedding tables of two checkpoints.",
    .example = "ps-ckpt diff run@100 run@200",
    .shared_options = "json", CLI_OPTIONS(diff_options, struct diff_options)};
// clang-format on
