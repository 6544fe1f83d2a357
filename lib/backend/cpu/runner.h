/* Runs a graph's schedule on the CPU.
 *
 * Within a stage, a thread takes a bundle of records through every unit before it starts the next,
 * so what passes between them never leaves its cache.
 *
 * Sums over records are taken in groups that depend on the shapes and the batch's size alone, and
 * added in order. That keeps the bits the same on any number of threads. */
#pragma once

#include "backend/backend.h"
#include "backend/cpu/kernel.h"

struct ps_cpu_runner;

/* With PS_BF16, a set that lacks the instruction emulates it. */
PS_MUST_CHECK struct ps_cpu_runner *ps_cpu_runner_open(const struct ps_cpu_set *set,
                                                       const struct ps_graph *graph,
                                                       struct ps_run_config config,
                                                       struct ps_error *err);
void ps_cpu_runner_run(struct ps_cpu_runner *runner, const struct ps_pass *pass);
void ps_cpu_runner_close(struct ps_cpu_runner *runner);

PS_MUST_CHECK int ps_cpu_runner_measure(const struct ps_cpu_set *set, const struct ps_graph *graph,
                                        struct ps_run_config config, size_t *size,
                                        struct ps_error *err);
