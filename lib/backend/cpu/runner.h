/* Runs a graph on the CPU.
 *
 * The nodes are cut into stages wherever one needs a result of the whole batch, such as batch
 * norm's moments. Within a stage, a thread takes a record through every node before it starts the
 * next, so what passes between them never leaves its cache.
 *
 * Sums over records are taken in groups that depend on the batch's size alone, and merged in
 * order. That keeps the bits the same on any number of threads. */
#pragma once

#include "backend/backend.h"
#include "backend/cpu/kernel.h"

struct ps_cpu_runner;

PS_MUST_CHECK struct ps_cpu_runner *ps_cpu_runner_open(const struct ps_cpu_set *set,
                                                       const struct ps_graph *graph,
                                                       size_t capacity, size_t thread_count,
                                                       struct ps_error *err);
void ps_cpu_runner_run(struct ps_cpu_runner *runner, const struct ps_pass *pass);
void ps_cpu_runner_close(struct ps_cpu_runner *runner);
