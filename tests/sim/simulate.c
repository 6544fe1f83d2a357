/* Runs whole jobs under delays, cut connections, partitions, stalls, crashes, signals and full
 * disks, and checks the guarantees of pskit-guarantees(7).
 *
 *     simulate               some hundred seeds, and the sabotages, as TAP
 *     simulate FIRST COUNT   those seeds
 *     simulate SEED          that one, with a trace */
#include "world.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* The server's sources are built into this program with the first name in place of the second. */
#undef ps_gradient_staging_classify
#include "server/gradient_staging.h"
enum ps_push_state sim_classify(const struct ps_gradient_staging *staging, uint64_t batch);

enum { QUICK_SEED_COUNT = 700, FAULTS_MAX = 14, DEADLINE_MS = 600000 };

static enum sim_sabotage sabotage;
static uint64_t overlap_count;
static uint32_t block_sizes;

enum ps_push_state sim_classify(const struct ps_gradient_staging *staging, uint64_t batch)
{
    return sabotage == SIM_NO_DUPLICATE_DETECTION ? PS_PUSH_NEW
                                                  : ps_gradient_staging_classify(staging, batch);
}

static bool is_anyone_up(const struct sim_world *w)
{
    for (size_t i = 0; i < w->process_count; i++)
        if (w->processes[i].is_up)
            return true;
    return false;
}

/* Returns whether the guarantees held; if not, the text says how. */
static bool simulate(uint64_t seed, bool is_traced, struct ps_error *violation)
{
    static struct sim_world world;
    struct sim_world *w = &world;
    *w = (struct sim_world){
        {seed, .watch = sim_watch}, .sabotage = sabotage, .is_traced = is_traced};
    struct sim_network *n = &w->network;
    n->delay_ms = (double)sim_draw(n, 20);
    sim_oracle_open(&w->oracle, n);
    if (sabotage == SIM_NO_FENCING) /* blocks would only make the job hang, which shows less */
        w->oracle.job.pipeline.block_batches = 1;
    sim_populate(w);
    uint64_t faults_left = sim_draw(n, FAULTS_MAX + 1), steps_per_fault = 20 + sim_draw(n, 400);
    while (!*w->violation.text && (!w->is_done || is_anyone_up(w))) {
        if (faults_left > 0 && !w->is_done && sim_draw(n, steps_per_fault) == 0) {
            faults_left--;
            sim_inject_fault(w);
        }
        sim_advance(n);
        for (size_t i = 0; i < w->process_count; i++)
            sim_process_run(&w->processes[i]);
        if (n->now_ms > DEADLINE_MS)
            sim_violate(w, w->is_done ? "a role outlives the job" : "the job hangs");
    }
    for (size_t i = 0; i < w->process_count; i++)
        sim_process_end(&w->processes[i], false);
    ps_arena_free(&w->oracle.job.arena);
    overlap_count += w->overlap_count;
    block_sizes |= w->block_sizes;
    *violation = w->violation;
    return !*violation->text;
}

/* Returns whether all pass. It stops at the first that does not. */
static bool run_seeds(uint64_t first, uint64_t count, bool is_traced)
{
    for (uint64_t seed = first; seed < first + count; seed++) {
        struct ps_error violation;
        if (!simulate(seed, is_traced, &violation)) {
            printf("# seed %ju: %s\n", (uintmax_t)seed, violation.text);
            return false;
        }
    }
    return true;
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        uint64_t count = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
        bool have_passed = run_seeds(strtoull(argv[1], NULL, 10), count, argc == 2);
        if (have_passed)
            printf("%ju seeds passed\n", (uintmax_t)count);
        return !have_passed;
    }
    static const char *const claims[] = {
        "the guarantees hold", "without fencing they do not",
        "without duplicate detection they do not",
        "without patches to rows that were fetched ahead they do not"};
    printf("1..%zu\n", PS_COUNT_OF(claims) + 2);
    for (sabotage = SIM_INTACT; sabotage < PS_COUNT_OF(claims); sabotage++) {
        bool is_right = run_seeds(0, QUICK_SEED_COUNT, false) == (sabotage == SIM_INTACT);
        printf("%s %d - %s\n", is_right ? "ok" : "not ok", sabotage + 1, claims[sabotage]);
    }
    printf("%s %zu - batches were computed during the push of others\n",
           overlap_count > 0 ? "ok" : "not ok", PS_COUNT_OF(claims) + 1);
    uint32_t wanted_sizes = 1U << 2 | 1U << 3 | 1U << 4 | 1U << 8 | 1U << PS_BLOCK_BATCHES_MAX;
    printf("%s %zu - workers summed blocks of micro-batches, whole and cut short\n",
           (block_sizes & wanted_sizes) == wanted_sizes ? "ok" : "not ok", PS_COUNT_OF(claims) + 2);
    return 0;
}
