/* The report of --profile. It goes out in one write, as workers may share standard error. */
#include "cli.h"

#include "launch/quote.h"

#include <unistd.h>

static json_t *describe(const struct ps_profile *p)
{
    json_t *phases = json_object(), *ops = json_array();
    for (enum ps_profile_phase phase = 0; phase < PS_PHASE_COUNT; phase++)
        json_object_set_new(phases, ps_phase_name(phase), ps_json_float(p->phase_ms[phase] / 1e3));
    for (const struct ps_op_cost *cost = p->costs; cost < p->costs + p->cost_count; cost++) {
        json_t *gflops = cost->flop > 0 ? ps_json_float(cost->flop / cost->ms / 1e6) : json_null();
        json_array_append_new(ops, json_pack("{s:s, s:o, s:o}", "op", cost->name, "seconds",
                                             ps_json_float(cost->ms / 1e3), "gflops", gflops));
    }
    return json_pack("{s:i, s:o, s:o, s:o}", "pid", (int)getpid(), "records",
                     ps_json_count(p->record_count), "phases", phases, "ops", ops);
}

static void put_row(struct ps_buffer *out, const char *name, double ms, double flop,
                    double total_ms)
{
    char gflops[32] = "";
    if (flop > 0)
        snprintf(gflops, sizeof gflops, "%.1f", flop / ms / 1e6);
    ps_put_print(out, "%9.3f %5.1f%% %8s  %s\n", ms / 1e3, 100 * ms / total_ms, gflops, name);
}

static void put_table(struct ps_buffer *out, const char *tool, const struct ps_profile *p)
{
    double total_ms = 0, flop = 0;
    for (enum ps_profile_phase phase = 0; phase < PS_PHASE_COUNT; phase++)
        total_ms += p->phase_ms[phase];
    for (size_t i = 0; i < p->cost_count; i++)
        flop += p->costs[i].flop;
    ps_put_print(out, "%s %d: %ju records in %.3f s\n", tool, (int)getpid(),
                 (uintmax_t)p->record_count, total_ms / 1e3);
    if (p->record_count == 0)
        return;
    ps_put_print(out, "%9s %6s %8s  %s\n", "seconds", "share", "GFLOP/s", "phase, then op");
    for (enum ps_profile_phase phase = 0; phase < PS_PHASE_COUNT; phase++)
        put_row(out, ps_phase_name(phase), p->phase_ms[phase], phase == PS_PHASE_COMPUTE ? flop : 0,
                total_ms);
    for (size_t i = 0; i < p->cost_count; i++)
        put_row(out, p->costs[i].name, p->costs[i].ms, p->costs[i].flop, total_ms);
}

void cli_print_profile(struct cli *cli)
{
    if (!cli->compute.profile)
        return;
    struct ps_buffer text = {0};
    ps_profile_sort(&cli->profile);
    if (cli->common.json)
        ps_json_put_line(&text, describe(&cli->profile));
    else
        put_table(&text, cli->tool, &cli->profile);
    cli_clear_progress(cli);
    if (!text.failed)
        fwrite(text.data, 1, text.size, stderr);
    ps_buffer_free(&text);
}
