/* The report of --profile. It goes to standard error in one write, as workers may share that. */
#include "cli.h"

#include <stdlib.h>
#include <unistd.h>

static double gflops_of(const struct ps_op_cost *cost)
{
    return cost->flop / cost->ms / 1e6;
}

static void put_json(struct cli *cli, FILE *out, const struct ps_profile *p)
{
    json_t *phases = json_object(), *ops = json_array();
    for (enum ps_profile_phase phase = 0; phase < PS_PHASE_COUNT; phase++)
        json_object_set_new(phases, ps_phase_name(phase), ps_json_float(p->phase_ms[phase] / 1e3));
    for (const struct ps_op_cost *cost = p->costs; cost < p->costs + p->cost_count; cost++)
        json_array_append_new(
            ops,
            json_pack("{s:s, s:o, s:o}", "op", cost->name, "seconds", ps_json_float(cost->ms / 1e3),
                      "gflops", cost->flop > 0 ? ps_json_float(gflops_of(cost)) : json_null()));
    cli_write_json(cli, out,
                   json_pack("{s:i, s:o, s:o, s:o}", "pid", (int)getpid(), "records",
                             ps_json_count(p->record_count), "phases", phases, "ops", ops));
}

static void put_row(FILE *out, struct ps_op_cost cost, const char *name, double total_ms)
{
    char speed[32] = "";
    if (cost.flop > 0)
        snprintf(speed, sizeof speed, "%.1f", gflops_of(&cost));
    fprintf(out, "%9.3f %5.1f%% %8s  %s\n", cost.ms / 1e3, 100 * cost.ms / total_ms, speed, name);
}

static void put_table(FILE *out, const char *tool, const struct ps_profile *p)
{
    double total_ms = 0, flop = 0;
    for (enum ps_profile_phase phase = 0; phase < PS_PHASE_COUNT; phase++)
        total_ms += p->phase_ms[phase];
    for (size_t i = 0; i < p->cost_count; i++)
        flop += p->costs[i].flop;
    fprintf(out, "%s %d: %ju records in %.3f s\n", tool, (int)getpid(), (uintmax_t)p->record_count,
            total_ms / 1e3);
    if (p->record_count == 0)
        return;
    fprintf(out, "%9s %6s %8s  %s\n", "seconds", "share", "GFLOP/s", "phase, then op");
    for (enum ps_profile_phase phase = 0; phase < PS_PHASE_COUNT; phase++)
        put_row(out,
                (struct ps_op_cost){.ms = p->phase_ms[phase],
                                    .flop = phase == PS_PHASE_COMPUTE ? flop : 0},
                ps_phase_name(phase), total_ms);
    for (size_t i = 0; i < p->cost_count; i++)
        put_row(out, p->costs[i], p->costs[i].name, total_ms);
}

void cli_print_profile(struct cli *cli)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = cli->profile ? open_memstream(&text, &size) : NULL;
    if (!out)
        return;
    ps_profile_sort(cli->profile);
    if (cli->common.json)
        put_json(cli, out, cli->profile);
    else
        put_table(out, cli->tool, cli->profile);
    cli_clear_progress(cli);
    if (fclose(out) == 0)
        fwrite(text, 1, size, stderr);
    free(text);
}
