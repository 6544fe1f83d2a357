#include "world.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

void sim_violate(struct sim_world *w, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!*w->violation.text)
        vsnprintf(w->violation.text, sizeof w->violation.text, format, arguments);
    va_end(arguments);
}

void sim_trace(const struct sim_world *w, const char *format, ...)
{
    if (!w->is_traced)
        return;
    va_list arguments;
    va_start(arguments, format);
    printf("%8.0f ", w->network.now_ms);
    vprintf(format, arguments);
    printf("\n");
    va_end(arguments);
}

static void add_process(struct sim_world *w, enum ps_role role)
{
    size_t number = w->process_count++;
    char address[32];
    snprintf(address, sizeof address, "%s%zu:1", role >= PS_ROLE_SERVER ? "server" : "worker",
             number);
    struct sim_process *p = &w->processes[number];
    *p = (struct sim_process){w, role,
                              sim_add_node(&w->network, number, address, PS_SERVICE_STORE, p)};
    p->start_at_ms = (double)sim_draw(&w->network, 300);
    p->step_ms = (double)(1 + sim_draw(&w->network, sim_draw(&w->network, 4) ? 30 : 200));
}

void sim_populate(struct sim_world *w)
{
    struct sim_network *n = &w->network;
    w->saved_position.loss_average = NAN;
    w->head.node = sim_add_node(n, 0, "server0:1", PS_SERVICE_COORDINATOR, w);
    w->head.checkpointer = sim_add_node(n, 0, "checkpointer:1", PS_SERVICE_DATA, w);
    add_process(w, PS_ROLE_CHIEF);
    for (uint64_t left = sim_draw(n, SIM_SERVERS_MAX); left > 0; left--)
        add_process(w, PS_ROLE_SERVER);
    for (uint64_t left = w->oracle.job.options.workers; left > 0; left--)
        add_process(w, PS_ROLE_WORKER);
    if (w->oracle.job.options.evaluator)
        add_process(w, PS_ROLE_EVALUATOR);
}

void sim_inject_fault(struct sim_world *w)
{
    struct sim_network *n = &w->network;
    struct sim_process *p = &w->processes[sim_draw(n, w->process_count)];
    struct sim_machine *machine = &n->machines[p->node->machine];
    double until_ms = n->now_ms + (double)sim_draw(n, sim_draw(n, 3) ? 1200 : 5000);
    uint64_t kind = sim_draw(n, 12);
    sim_trace(w, "fault %ju hits %s", (uintmax_t)kind, p->node->address.text);
    if (kind < 3)
        machine->frozen_until_ms = until_ms;
    else if (kind < 5)
        machine->parted_until_ms = until_ms;
    else if (kind < 7)
        sim_cut(p->node);
    else if (kind < 9)
        sim_process_end(p, kind == 8);
    else if (kind == 9 && p->is_up && !sim_is_frozen(p->node))
        sim_process_terminate(p);
    else if (kind == 10 && w->head.coordinator && !sim_is_frozen(w->head.node))
        ps_coordinator_request_checkpoint(w->head.coordinator);
    else if (kind == 11)
        w->is_disk_full = sim_draw(n, 3) == 0;
}
