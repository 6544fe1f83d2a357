#include "dry_run_report.h"

#include "embedding/table.h"
#include "launch/dry_run.h"
#include "monitor/number_format.h"
#include "rpc/remote_shards.h"

#include <math.h>
#include <stdio.h>

static const char *const role_names[PS_ROLE_COUNT] = {"worker", "side-car", "server", "server 0"};

static struct ps_shape shape_of_outlet(const struct ps_output_spec *outlet)
{
    return (struct ps_shape){1, {outlet->count}};
}

static bool has_length(const struct ps_job *job)
{
    return !job->options.stream || job->options.steps;
}

static json_t *describe_roles(const struct ps_dry_run *run)
{
    static const char *const keys[PS_ROLE_COUNT] = {"worker", "evaluator", "server",
                                                    "first_server"};
    json_t *roles = json_object();
    for (size_t role = PS_ROLE_COUNT; role-- > 0;) {
        const struct ps_memory_estimate *n = &run->needs[role];
        if (run->counts[role] > 0)
            json_object_set_new(
                roles, keys[role],
                json_pack("{s:o, s:o, s:{s:o, s:o, s:o, s:o, s:o, s:o}}", "count",
                          ps_json_count(run->counts[role]), "threads",
                          ps_json_count(n->thread_count), "bytes", "total",
                          ps_json_count(ps_memory_estimate_total(n)), "state",
                          ps_json_count(n->state_size), "work", ps_json_count(n->work_size), "data",
                          ps_json_count(n->data_size), "tables", ps_json_count(n->table_size),
                          "program", ps_json_count(n->program_size)));
    }
    return roles;
}

static json_t *describe_shapes(const struct ps_dry_run *run)
{
    const struct ps_job *job = &run->setup.job;
    json_t *tables = json_array(), *outputs = json_array();
    for (size_t t = 0; t < job->layout.table_count; t++)
        json_array_append_new(
            tables, json_pack("{s:o, s:o, s:o}", "name", ps_json_text(job->layout.tables[t].name),
                              "width", ps_json_count(job->layout.tables[t].width), "row_bytes",
                              ps_json_count(ps_rows_cost(ps_job_row_form(job, t)))));
    for (size_t i = 0; i < run->outlet_count; i++) {
        struct ps_shape shape = shape_of_outlet(&run->outlets[i]);
        json_array_append_new(outputs,
                              json_pack("{s:o, s:o}", "name", ps_json_text(run->outlets[i].name),
                                        "shape", ps_json_shape(&shape)));
    }
    return json_pack("{s:o, s:o, s:o, s:o}", "fields", ps_json_schema(&run->inputs), "tensors",
                     ps_json_tensors(&job->layout), "tables", tables, "outputs", outputs);
}

static json_t *describe(const struct ps_dry_run *run)
{
    const struct ps_job *job = &run->setup.job;
    json_t *object =
        json_pack("{s:i, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "format", 1, "model",
                  ps_json_text(job->model_name), "parameters", ps_json_count(run->parameter_count),
                  "weights", ps_json_count(job->layout.count), "records",
                  job->options.stream ? json_null() : ps_json_count(job->pace.record_count),
                  "valid_records", ps_json_count(job->data[PS_DATA_VALID].record_count), "version",
                  ps_json_count(run->setup.opening.position.version), "versions",
                  has_length(job) ? ps_json_count(job->pace.version_count) : json_null(), "roles",
                  describe_roles(run), "options", ps_json_settings(&job->settings));
    json_object_update_new(object, describe_shapes(run));
    return object;
}

static void print_name(const char *heading, const char *name)
{
    printf("%-10s ", heading);
    cli_print_text(name);
}

static void print_shapes(const struct ps_dry_run *run)
{
    const struct ps_job *job = &run->setup.job;
    const struct ps_layout *layout = &job->layout;
    cli_print_schema(&run->inputs);
    for (size_t i = 0; i < layout->tensor_count; i++) {
        const struct ps_tensor *tensor = &layout->tensors[i];
        print_name(tensor->kind == PS_TENSOR_DENSE ? "tensor" : "statistic", tensor->name);
        printf(": %s\n", ps_shape_text(&tensor->shape).text);
    }
    for (size_t t = 0; t < layout->table_count; t++) {
        print_name("table", layout->tables[t].name);
        printf(": [keys, %zu], %ju bytes a row, ", layout->tables[t].width,
               (uintmax_t)ps_rows_cost(ps_job_row_form(job, t)));
        uint64_t limit = job->row_rules[t].memory_size;
        printf("%s%s\n", limit ? "up to " : "with no limit, and so not counted below",
               limit ? ps_figure_size((double)limit).text : "");
    }
    for (size_t i = 0; i < run->outlet_count; i++) {
        struct ps_shape shape = shape_of_outlet(&run->outlets[i]);
        print_name("output", run->outlets[i].name);
        printf(": %s\n", ps_shape_text(&shape).text);
    }
}

static void print_job(const struct ps_dry_run *run)
{
    const struct ps_job *job = &run->setup.job;
    print_name("model", job->model_name);
    printf("\nparameters %ju", (uintmax_t)run->parameter_count);
    if (job->layout.count > run->parameter_count)
        printf(", and %ju statistics", (uintmax_t)(job->layout.count - run->parameter_count));
    if (job->options.stream)
        printf("\nrecords    a stream");
    else
        printf("\nrecords    %ju", (uintmax_t)job->pace.record_count);
    printf(" to train on, in batches of %ju; %ju to validate on\n", (uintmax_t)job->pace.batch_size,
           (uintmax_t)job->data[PS_DATA_VALID].record_count);
    printf("versions   from %ju to ", (uintmax_t)run->setup.opening.position.version);
    if (has_length(job))
        printf("%ju\n", (uintmax_t)job->pace.version_count);
    else
        printf("the stream's end\n");
}

static void print_needs(const struct ps_dry_run *run)
{
    uint64_t total = 0;
    printf("\n%-10s %5s %7s %10s %10s %10s %10s %10s\n", "role", "count", "threads", "memory",
           "state", "work", "data", "tables");
    for (size_t role = PS_ROLE_COUNT; role-- > 0;) {
        const struct ps_memory_estimate *n = &run->needs[role];
        const uint64_t sizes[] = {ps_memory_estimate_total(n), n->state_size, n->work_size,
                                  n->data_size, n->table_size};
        if (run->counts[role] == 0)
            continue;
        printf("%-10s %5zu %7zu", role_names[role], run->counts[role], n->thread_count);
        for (size_t i = 0; i < PS_COUNT_OF(sizes); i++)
            printf(" %10s", sizes[i] ? ps_figure_size((double)sizes[i]).text : "-");
        printf("\n");
        total += run->counts[role] * sizes[0];
    }
    printf("%-24s %10s\n", "all", ps_figure_size((double)total).text);
}

int cli_dry_run(struct cli *cli, const struct ps_local_config *config)
{
    static const atomic_bool never = false;
    struct ps_remote remote = {
        {&cli->key, NULL, fmin(cli->options.wait_ms, PS_REMOTE_PATIENCE_MS), &never},
        &cli->log,
        config->wait ? cli->options.wait_ms : 0};
    struct ps_shard_supplier supplier = ps_remote_supplier(&remote);
    struct ps_dry_run run;
    int result = ps_dry_run_open(&run, config, &supplier, &cli->err);
    if (result == 0 && cli->options.json) {
        result = cli_print_json(cli, describe(&run));
    } else if (result == 0) {
        print_shapes(&run);
        print_job(&run);
        print_needs(&run);
    }
    ps_dry_run_close(&run);
    ps_remote_close(&remote);
    return result;
}
