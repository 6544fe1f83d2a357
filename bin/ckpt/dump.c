/* ps-ckpt dump: the values of a tensor or an embedding table, as JSON Lines. */
#include "commands.h"

#include "checkpoint/weights_reader.h"

#include <math.h>

enum { BLOCK_FLOATS = 4096 };

/* Nine digits give a float back exactly. */
static int print_floats(struct cli *cli, const float *values, size_t count, bool is_first)
{
    for (size_t i = 0; i < count; i++) {
        const char *start = is_first && i == 0 ? "\"values\":[" : ",";
        if (isfinite(values[i]))
            printf("%s%.9g", start, (double)values[i]);
        else
            printf("%snull", start);
    }
    return ferror(stdout) ? cli_flush(cli) : 0;
}

static int print_tensor(struct cli *cli, struct ps_weights_reader *reader,
                        const struct ps_tensor *tensor)
{
    if (ps_weights_reader_read(reader, NULL, tensor->offset, &cli->err) < 0)
        return -1;
    printf("{\"shape\":[");
    for (size_t i = 0; i < tensor->shape.rank; i++)
        printf("%s%zu", i ? "," : "", tensor->shape.sizes[i]);
    printf("],");
    for (size_t done = 0, total = ps_shape_count(&tensor->shape); done < total;
         done += BLOCK_FLOATS) {
        float block[BLOCK_FLOATS];
        size_t count = PS_MIN(total - done, BLOCK_FLOATS);
        if (ps_weights_reader_read(reader, block, count, &cli->err) < 0 ||
            print_floats(cli, block, count, done == 0) < 0)
            return -1;
    }
    printf("]}\n");
    return 0;
}

/* Keys are text, as many readers of JSON keep only 53 bits of a number. */
static int print_table(struct cli *cli, struct ps_weights_reader *reader, size_t table,
                       size_t width)
{
    int result = ps_weights_reader_seek_table(reader, table, &cli->err);
    for (; result == 0 && reader->row; result = ps_weights_reader_next_row(reader, &cli->err)) {
        printf("{\"key\":\"%ju\",", (uintmax_t)reader->key);
        if (print_floats(cli, reader->row, width, true) < 0)
            return -1;
        printf("]}\n");
    }
    return result;
}

static int dump(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    const char *name = cli->operands.items[1];
    const struct ps_layout *layout = &ps_checkpoint_manifest(checkpoint)->layout;
    const struct ps_tensor *tensor = ps_layout_find(layout, name);
    const struct ps_table_spec *table = ps_layout_find_table(layout, name);
    if (!tensor && !table)
        return ps_fail(&cli->err,
                       "%s has no tensor or table named %s; `ps-ckpt info --tensors` lists them",
                       ps_checkpoint_path(checkpoint), name);
    struct ps_weights_reader reader = {checkpoint};
    int result = table ? print_table(cli, &reader, (size_t)(table - layout->tables), table->width)
                       : print_tensor(cli, &reader, tensor);
    result = result < 0 ? -1 : ps_weights_reader_finish(&reader, &cli->err);
    ps_weights_reader_free(&reader);
    return result;
}

// clang-format off
const struct cli_command ckpt_dump = {
    .verb = "dump", .operands = "CHECKPOINT NAME", .run_on_checkpoint = dump,
    .summary = "Prints an embedding table's rows, or a tensor, as JSON Lines.",
    .example = "ps-ckpt dump run vectors > rows.jsonl"};
// clang-format on
