#include "values.h"

#include "tensor/recast.h"

#include <math.h>
#include <stdio.h>

/* Nine digits give a float back exactly. */
static void print_floats(const float *values, size_t count)
{
    printf("\"values\":[");
    for (size_t i = 0; i < count; i++) {
        if (isfinite(values[i]))
            printf("%s%.9g", i ? "," : "", (double)values[i]);
        else
            printf("%snull", i ? "," : "");
    }
    printf("]}\n");
}

static int print_tensor(struct cli *cli, struct ps_checkpoint *checkpoint,
                        const struct ps_tensor *tensor)
{
    float *weights = ps_arena_allocate(
        &cli->arena, ps_checkpoint_manifest(checkpoint)->layout.count, sizeof *weights, &cli->err);
    if (!weights || ps_checkpoint_read_weights(checkpoint, weights, &cli->err) < 0)
        return -1;
    printf("{\"shape\":[");
    for (size_t i = 0; i < tensor->shape.rank; i++)
        printf("%s%zu", i ? "," : "", tensor->shape.sizes[i]);
    printf("],");
    print_floats(weights + tensor->offset, ps_shape_count(&tensor->shape));
    return 0;
}

/* Keys are text, as many readers of JSON keep only 53 bits of a number. */
static int print_table(struct cli *cli, struct ps_checkpoint *checkpoint, size_t table)
{
    struct ps_entry_stream rows;
    if (ps_checkpoint_read_weights(checkpoint, NULL, &cli->err) < 0 ||
        ps_checkpoint_rows(checkpoint, &rows, &cli->err) < 0)
        return -1;
    int got = 0;
    for (size_t t = 0; got == 0 && t <= table; t++) {
        struct ps_row_form form = ps_checkpoint_manifest(checkpoint)->tables[t].form;
        struct ps_recast recast = {rows, form, {form.width}};
        got = ps_recast_begin(&recast, t, &cli->err);
        for (struct ps_entry entry;
             got >= 0 && (got = ps_recast_next(&recast, &entry, &cli->err)) > 0;) {
            if (t < table)
                continue;
            printf("{\"key\":\"%ju\",", (uintmax_t)entry.key);
            print_floats(recast.row, form.width);
            got = ferror(stdout) ? cli_flush(cli) : 1;
        }
        ps_recast_free(&recast);
    }
    return got;
}

int values_print(struct cli *cli, struct ps_checkpoint *checkpoint, const char *name)
{
    const struct ps_layout *layout = &ps_checkpoint_manifest(checkpoint)->layout;
    const struct ps_tensor *tensor = ps_layout_find(layout, name);
    const struct ps_table *table = ps_layout_find_table(layout, name);
    if (table)
        return print_table(cli, checkpoint, (size_t)(table - layout->tables));
    return tensor
               ? print_tensor(cli, checkpoint, tensor)
               : ps_fail(&cli->err,
                         "%s has no tensor or table named %s; `ps-ckpt info --tensors` lists them",
                         ps_checkpoint_path(checkpoint), name);
}
