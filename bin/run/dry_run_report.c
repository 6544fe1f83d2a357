#include "dry_run_report.h"

#include "embedding/table.h"
#include "launch/preflight_check.h"
#include "monitor/human_numbers.h"

static const char *const role_names[PS_ROLE_COUNT] = {"worker", "side-car", "server", "server 0"};

static bool has_length(const struct ps_job *job)
{
    return !job->options.stream || job->options.steps;
}

static json_t *describe_roles(const struct ps_dry_run *run)
{
    static const char *const keys[PS_ROLE_COUNT] = {"worker", "evaluator", "server",
                                                    "first_server"};
    json_t *roles = json_object();
    for (enum ps_role role = PS_ROLE_COUNT; role-- > 0;) {
        size_t count = ps_job_role_count(&run->setup.job.options, role);
        const struct ps_memory_estimate *m = &run->memory[role];
        if (count > 0)
            json_object_set_new(
                roles, keys[role],
                json_pack("{s:o, s:o, s:{s:o, s:o, s:o, s:o, s:o, s:o}}", "count",
                          ps_json_count(count), "threads", ps_json_count(m->thread_count), "bytes",
                          "total", ps_json_count(ps_memory_estimate_total(m)), "state",
                          ps_json_count(m->state_size), "work", ps_json_count(m->work_size), "data",
                          ps_json_count(m->data_size), "tables", ps_json_count(m->table_size),
                          "program", ps_json_count(m->program_size)));
    }
    return roles;
}

static json_t *describe_shapes(const struct ps_dry_run *run)
{
    const struct ps_job *job = &run->setup.job;
    const struct ps_model *model = &run->executors[PS_DATA_TRAIN].model;
    json_t *tables = json_array(), *outputs = json_array();
    for (size_t t = 0; t < job->layout.table_count; t++)
        json_array_append_new(
            tables, json_pack("{s:o, s:o, s:o}", "name", ps_json_text(job->layout.tables[t].name),
                              "width", ps_json_count(job->layout.tables[t].width), "row_bytes",
                              ps_json_count(ps_row_memory_size(ps_job_row_form(job, t)))));
    for (size_t i = 0; i < model->output_count; i++)
        json_array_append_new(outputs, json_pack("{s:o, s:[o]}", "name",
                                                 ps_json_text(model->outputs[i].name), "shape",
                                                 ps_json_count(model->outputs[i].count)));
    return json_pack("{s:o, s:o, s:o, s:o}", "fields", ps_json_schema(&model->schema), "tensors",
                     ps_json_tensors(&job->layout), "tables", tables, "outputs", outputs);
}

static json_t *describe(const struct ps_dry_run *run)
{
    const struct ps_job *job = &run->setup.job;
    json_t *object =
        json_pack("{s:i, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "format", 1, "model",
                  ps_json_text(job->model_name), "parameters", ps_json_count(run->parameter_count),
                  "weights", ps_json_count(job->layout.count), "records",
                  job->options.stream ? json_null() : ps_json_count(job->step_plan.record_count),
                  "valid_records", ps_json_count(job->data[PS_DATA_VALID].record_count), "version",
                  ps_json_count(run->setup.initial.position.version), "versions",
                  has_length(job) ? ps_json_count(job->step_plan.version_count) : json_null(),
                  "roles", describe_roles(run), "options", ps_json_settings(&job->settings));
    json_object_update_new(object, describe_shapes(run));
    json_t *warnings = json_array();
    for (size_t i = 0; i < run->setup.data_warnings.count; i++)
        json_array_append_new(warnings, ps_json_text(run->setup.data_warnings.items[i]));
    json_object_set_new(object, "warnings", warnings);
    return object;
}

static void print_shapes(const struct ps_dry_run *run)
{
    const struct ps_job *job = &run->setup.job;
    const struct ps_model *model = &run->executors[PS_DATA_TRAIN].model;
    const struct ps_layout *layout = &job->layout;
    cli_print_schema(&model->schema);
    for (size_t i = 0; i < layout->tensor_count; i++) {
        const struct ps_tensor *tensor = &layout->tensors[i];
        cli_print("%-10s %s: %s\n", tensor->kind == PS_TENSOR_DENSE ? "tensor" : "statistic",
                  tensor->name, ps_shape_to_text(&tensor->shape).text);
    }
    for (size_t t = 0; t < layout->table_count; t++) {
        cli_print("table      %s: [keys, %zu], %ju bytes a row, ", layout->tables[t].name,
                  layout->tables[t].width, (uintmax_t)ps_row_memory_size(ps_job_row_form(job, t)));
        uint64_t limit = job->table_configs[t].memory_size;
        if (limit)
            printf("up to %s\n", ps_human_size((double)limit).text);
        else
            puts("with no limit, and so not counted below");
    }
    for (size_t i = 0; i < model->output_count; i++)
        cli_print("output     %s: [%zu]\n", model->outputs[i].name, model->outputs[i].count);
}

static void print_job(const struct ps_dry_run *run)
{
    const struct ps_job *job = &run->setup.job;
    cli_print("model      %s\n", job->model_name);
    printf("parameters %ju", (uintmax_t)run->parameter_count);
    if (job->layout.count > run->parameter_count)
        printf(", and %ju statistics", (uintmax_t)(job->layout.count - run->parameter_count));
    if (job->options.stream)
        printf("\nrecords    a stream");
    else
        printf("\nrecords    %ju", (uintmax_t)job->step_plan.record_count);
    printf(" to train on, in batches of %ju; %ju to validate on\n",
           (uintmax_t)job->step_plan.batch_size, (uintmax_t)job->data[PS_DATA_VALID].record_count);
    printf("steps      from %ju to ", (uintmax_t)run->setup.initial.position.version);
    if (has_length(job))
        printf("%ju\n", (uintmax_t)job->step_plan.version_count);
    else
        printf("the stream's end\n");
}

static void print_memory(const struct ps_dry_run *run)
{
    uint64_t total = 0;
    printf("\n%-10s %5s %7s %10s %10s %10s %10s %10s\n", "role", "count", "threads", "memory",
           "state", "work", "data", "tables");
    for (enum ps_role role = PS_ROLE_COUNT; role-- > 0;) {
        size_t count = ps_job_role_count(&run->setup.job.options, role);
        const struct ps_memory_estimate *m = &run->memory[role];
        const uint64_t sizes[] = {ps_memory_estimate_total(m), m->state_size, m->work_size,
                                  m->data_size, m->table_size};
        if (count == 0)
            continue;
        printf("%-10s %5zu %7zu", role_names[role], count, m->thread_count);
        for (size_t i = 0; i < PS_COUNT_OF(sizes); i++)
            printf(" %10s", sizes[i] ? ps_human_size((double)sizes[i]).text : "-");
        printf("\n");
        total += count * sizes[0];
    }
    printf("%-24s %10s\n", "all", ps_human_size((double)total).text);
}

int dry_run_report(struct cli *cli, const struct ps_deployment *deployment)
{
    /* A dry run waits for a missing data server only if --wait asks for that. */
    double retry_ms = cli_given(cli, "wait") ? cli->connection.wait_ms : 0;
    struct ps_shard_supplier supplier = cli_remote_supplier(cli, retry_ms);
    struct ps_dry_run run;
    int result = ps_dry_run_open(&run, deployment, &supplier, &cli->err);
    for (size_t i = 0; result == 0 && i < run.setup.data_warnings.count; i++)
        ps_log_printf(&cli->log, PS_LOG_WARNING, "%s", run.setup.data_warnings.items[i]);
    if (result == 0 && cli->common.json) {
        result = cli_print_json(cli, describe(&run));
    } else if (result == 0) {
        print_shapes(&run);
        print_job(&run);
        print_memory(&run);
    }
    ps_dry_run_close(&run);
    return result;
}
