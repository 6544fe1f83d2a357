/* Runs a graph's schedule on the CPU, with a thread pool and memory of its own. One thread at a
 * time may call a runner.
 *
 * Within a stage, a thread takes a sub-batch through every fused op before it starts the next
 * sub-batch, so the intermediates never leave that thread's cache.
 *
 * Sums over records are taken in groups that depend only on the shapes and the batch size, and the
 * groups are added in order. A sum that a kernel's tasks take is in the batch's order. That keeps
 * the bits the same on any number of threads. */
#pragma once

#include "backend/backend.h"
#include "backend/cpu/kernel.h"

/* With PS_BF16, an instruction set that lacks bf16 emulates it. The graph must outlive the
 * runner. */
PS_MUST_CHECK void *ps_cpu_runner_open(const struct ps_cpu_isa *isa, const struct ps_graph *graph,
                                       struct ps_run_config config, struct ps_error *err);

/* The `run` and `close` of struct ps_backend. A run cannot fail. */
int ps_cpu_runner_run(void *runner, const struct ps_pass *pass, struct ps_error *err);
void ps_cpu_runner_close(void *runner);
