/* Machines and connections in simulated time. Like TCP, a connection keeps its order and loses
 * only its tail. All chance comes from one seed. */
#pragma once

#include "proto/transport.h"

enum { SIM_NODES_MAX = 16, SIM_PEERS_MAX = 64, SIM_STEP_MS = 2 };

struct sim_network;

/* One state machine. Those of one process share a machine number, and its fate. */
struct sim_node {
    struct sim_network *network;
    size_t machine;
    struct ps_address address;
    enum ps_service service; /* that it gives at that address */
    struct ps_transport transport;
    void (*step)(struct sim_node *node, struct ps_input *input); /* NULL while it is down */
    void *owner;
    struct sim_end *ends[SIM_PEERS_MAX];
    double tick_at_ms;
};

struct sim_machine {
    double frozen_until_ms, parted_until_ms;
};

struct sim_network {
    uint64_t seed, draw_count;
    double now_ms, delay_ms; /* the usual most that a message takes */
    struct sim_node nodes[SIM_NODES_MAX];
    struct sim_machine machines[SIM_NODES_MAX];
    size_t node_count;
    /* Sees each message as it is sent. */
    void (*watch)(struct sim_node *from, const struct ps_message *message);
};

/* Below count. */
uint64_t sim_draw(struct sim_network *network, uint64_t count);

struct sim_node *sim_add_node(struct sim_network *network, size_t machine, const char *address,
                              enum ps_service service, void *owner);

/* Moves time on by one step, and gives each node that can run what is due. */
void sim_advance(struct sim_network *network);

/* Takes a node down. If its machine vanishes, its peers are not told. */
void sim_take_down(struct sim_node *node, bool vanishes);

/* Breaks one of a node's connections, if it has any. */
void sim_cut(struct sim_node *node);

static inline bool sim_is_frozen(const struct sim_node *node)
{
    return node->network->now_ms < node->network->machines[node->machine].frozen_until_ms;
}
