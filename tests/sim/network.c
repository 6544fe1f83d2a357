#include "network.h"

#include "base/random.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct packet {
    struct packet *next;
    enum ps_input_kind kind;
    double due_ms;
    size_t head_size;
    struct ps_buffer bytes;
};

struct sim_end {
    struct sim_node *node;
    struct sim_node *remote;
    struct sim_end *other; /* NULL once either side has let go */
    struct packet *inbox;
};

uint64_t sim_draw(struct sim_network *network, uint64_t count)
{
    return ps_random_draw(ps_random_draw(0, network->seed), network->draw_count++) % count;
}

static struct packet *post(struct sim_end *to, enum ps_input_kind kind)
{
    struct sim_network *network = to->node->network;
    struct packet *packet = calloc(1, sizeof *packet), **link = &to->inbox;
    assert(packet);
    double most_ms = sim_draw(network, 200) ? network->delay_ms : 400;
    *packet = (struct packet){
        .kind = kind, .due_ms = network->now_ms + (double)sim_draw(network, (uint64_t)most_ms + 1)};
    while (*link)
        link = &(*link)->next;
    return *link = packet;
}

static void free_packet(struct packet *packet)
{
    ps_buffer_free(&packet->bytes);
    free(packet);
}

static void drop_tail(struct sim_end *end, uint64_t kept_count)
{
    struct packet **link = &end->inbox;
    for (; *link && kept_count > 0; kept_count--)
        link = &(*link)->next;
    while (*link) {
        struct packet *packet = *link;
        *link = packet->next;
        free_packet(packet);
    }
}

/* NULL if the node has too many. */
static struct sim_end *add_end(struct sim_node *node, struct sim_node *remote, ps_peer *peer)
{
    for (*peer = 0; *peer < SIM_PEERS_MAX && node->ends[*peer];)
        ++*peer;
    if (*peer == SIM_PEERS_MAX)
        return NULL;
    struct sim_end *end = node->ends[*peer] = calloc(1, sizeof *end);
    assert(end);
    *end = (struct sim_end){node, remote};
    return end;
}

static void remove_end(struct sim_node *node, ps_peer peer, bool tells)
{
    struct sim_end *end = node->ends[peer];
    if (end->other && tells)
        post(end->other, PS_INPUT_CLOSED);
    if (end->other)
        end->other->other = NULL;
    drop_tail(end, 0);
    free(end);
    node->ends[peer] = NULL;
}

static int dial(void *context, const char *address, enum ps_service service, ps_peer *peer,
                struct ps_error *err)
{
    struct sim_node *node = context, *remote = node->network->nodes;
    while (strcmp(remote->address.text, address) != 0 || remote->service != service) {
        remote++;
        assert(remote < node->network->nodes + node->network->node_count);
    }
    struct sim_end *end = add_end(node, remote, peer);
    assert(end);
    end->other = remote->step ? add_end(remote, node, &(ps_peer){0}) : NULL;
    if (end->other)
        end->other->other = end;
    post(end, end->other ? PS_INPUT_OPENED : PS_INPUT_CLOSED);
    return 0;
}

static void send_message(void *context, ps_peer peer, const struct ps_message *message)
{
    struct sim_node *node = context;
    assert(node->ends[peer]);
    node->network->watch(node, message);
    if (!node->ends[peer]->other)
        return;
    struct packet *packet = post(node->ends[peer]->other, PS_INPUT_MESSAGE);
    ps_message_put(&packet->bytes, message);
    packet->head_size = packet->bytes.size;
    ps_put_bytes(&packet->bytes, message->body.data, message->body.size);
}

static void close_peer(void *context, ps_peer peer)
{
    struct sim_node *node = context;
    assert(node->ends[peer] || !node->step); /* one that is down only frees its memory */
    if (node->step)
        remove_end(node, peer, true);
}

struct sim_node *sim_add_node(struct sim_network *network, size_t machine, const char *address,
                              enum ps_service service, void *owner)
{
    struct sim_node *node = &network->nodes[network->node_count++];
    *node = (struct sim_node){network,
                              machine,
                              ps_address_complete(address, ""),
                              service,
                              {node, dial, send_message, close_peer},
                              .owner = owner};
    return node;
}

static bool is_parted(const struct sim_end *end)
{
    const struct sim_network *network = end->node->network;
    size_t here = end->node->machine, there = end->remote->machine;
    return here != there && network->now_ms < fmax(network->machines[here].parted_until_ms,
                                                   network->machines[there].parted_until_ms);
}

static void deliver(struct sim_node *node, ps_peer peer)
{
    static const struct ps_error cause = {PS_ERROR_PASSING, "the connection closed"};
    struct sim_end *end = node->ends[peer];
    struct packet *packet = end->inbox;
    end->inbox = packet->next;
    struct ps_input input = {packet->kind, node->network->now_ms, peer, end->remote->address.text,
                             .cause = &cause};
    if (packet->kind == PS_INPUT_CLOSED)
        remove_end(node, peer, false);
    const uint8_t *bytes = packet->bytes.data;
    if (packet->kind == PS_INPUT_MESSAGE &&
        !ps_message_get(
            &input.message, (struct ps_span){bytes, packet->head_size},
            (struct ps_span){bytes + packet->head_size, packet->bytes.size - packet->head_size}))
        abort();
    node->step(node, &input);
    free_packet(packet);
}

static void run_node(struct sim_node *node)
{
    struct sim_network *network = node->network;
    if (network->now_ms >= node->tick_at_ms) {
        node->tick_at_ms = network->now_ms + PS_TICK_MS;
        node->step(node, &(struct ps_input){PS_INPUT_TICK, network->now_ms});
    }
    for (ps_peer peer = 0; peer < SIM_PEERS_MAX; peer++)
        for (const struct sim_end *end; node->step && (end = node->ends[peer]) && end->inbox &&
                                        end->inbox->due_ms <= network->now_ms && !is_parted(end);)
            deliver(node, peer);
}

void sim_advance(struct sim_network *network)
{
    network->now_ms += SIM_STEP_MS;
    for (struct sim_node *node = network->nodes; node < network->nodes + network->node_count;
         node++)
        if (node->step && !sim_is_frozen(node))
            run_node(node);
}

void sim_take_down(struct sim_node *node, bool vanishes)
{
    node->step = NULL;
    for (ps_peer peer = 0; peer < SIM_PEERS_MAX; peer++) {
        struct sim_end *end = node->ends[peer];
        if (end && end->other && vanishes && end->other->inbox &&
            end->other->inbox->kind == PS_INPUT_MESSAGE)
            drop_tail(end->other, sim_draw(node->network, 3));
        if (end)
            remove_end(node, peer, !vanishes);
    }
}

void sim_cut(struct sim_node *node)
{
    struct sim_end *end = node->ends[sim_draw(node->network, 4)];
    if (!end || !end->other)
        return;
    struct sim_end *both[] = {end, end->other};
    for (size_t i = 0; i < PS_COUNT_OF(both); i++) {
        drop_tail(both[i], sim_draw(node->network, 3));
        post(both[i], PS_INPUT_CLOSED);
        both[i]->other = NULL;
    }
}
