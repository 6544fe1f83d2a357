/* Runs a graph's schedule on the CPU, with a thread pool and memory of its own. One thread at a
 * time may call a runner.
 *
 * Within a stage, a thread takes a sub-batch through every fused op before it starts the next
 * sub-batch, so the intermediates never leave that thread's cache.
 *
 * Sums over records are taken in groups that depend only on the shapes and the batch size, and the
 * groups are added in order. That keeps the bits the same on any number of threads. */
#pragma once

#include "backend/backend.h"
#include "backend/cpu/kernel.h"

struct ps_cpu_runner;

/* With PS_BF16, an instruction set that lacks bf16 emulates it. The graph must outlive the
 * runner. */
PS_MUST_CHECK struct ps_cpu_runner *ps_cpu_runner_open(const struct ps_cpu_isa *isa,
                                                       const struct ps_graph *graph,
                                                       struct ps_run_config config,
                                                       struct ps_error *err);
void ps_cpu_runner_run(struct ps_cpu_runner *runner, const struct ps_pass *pass);
void ps_cpu_runner_close(struct ps_cpu_runner *runner);

/* Computes the bytes that a runner would map, without mapping them. */
PS_MUST_CHECK int ps_cpu_runner_measure(const struct ps_cpu_isa *isa, const struct ps_graph *graph,
                                        struct ps_run_config config, size_t *size,
                                        struct ps_error *err);
