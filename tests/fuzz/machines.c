/* A short job of tests/sim, in which the input alters messages as they arrive. So the coordinator,
 * the servers and the workers get any message at any point of a conversation. They may refuse it,
 * fail the job or compute nonsense, but must stay within their memory and their time.
 *
 * A byte chooses the job. Then come edits, each of EDIT_SIZE bytes: how many messages to let pass,
 * what to do, a u16 for where, and a u64. */
#include "../sim/world.h"
#include "bench.h"
#include "coordinator/status.h"
#include "runtime/server/status_publisher.h"
#include "target.h"

enum { JOB_COUNT = 12, EDIT_SIZE = 12, ROUNDS_MAX = 240, BODY_SIZE_MAX = 1 << 14 };

enum edit {
    SET_FIELD,
    ADD_TO_FIELD,
    SET_TYPE,
    SET_BYTES,
    RESIZE,
    REPEAT,
    DROP,
    FAULT,
    CONTROL, /* where is its code, and the u64 its version */
    EDIT_COUNT
};

/* The simulator's callbacks have no room for it. */
static struct script {
    struct sim_world world;
    struct ps_cursor edits;
    size_t passed_count, fault_count;
    struct ps_message control; /* for the end of the round, if it has a type */
    void (*steps[SIM_NODES_MAX])(struct sim_node *node, struct ps_input *input);
    int (*dial)(void *context, const char *address, enum ps_service service, ps_peer *peer,
                struct ps_error *err);
} script;

static void watch_nothing(struct sim_node *from, const struct ps_message *message)
{
}

/* The simulated network takes an unknown address for a bug, and the simulated checkpointer a dial
 * that fails at once. So the checkpointer reaches the wrong server instead. */
static int dial_known(void *context, const char *address, enum ps_service service, ps_peer *peer,
                      struct ps_error *err)
{
    const struct sim_network *n = &script.world.network;
    for (const struct sim_node *node = n->nodes; node < n->nodes + n->node_count; node++)
        if (node->service == service && strcmp(node->address.text, address) == 0)
            return script.dial(context, address, service, peer, err);
    if (context == script.world.head.checkpointer)
        return script.dial(context, script.world.head.node->address.text, service, peer, err);
    return ps_fail_transient(err, "there is no such host");
}

/* The new type's head takes the old one's bytes, as far as they go. */
static void change_type(struct ps_buffer *head, enum ps_message_type type)
{
    struct ps_buffer other = {0};
    while (!ps_message_name(type))
        type = (type + 1) % PS_MESSAGE_TYPE_END;
    ps_message_put(&other, &(struct ps_message){type});
    memcpy(other.data + 1, head->data + 1, PS_MIN(other.size, head->size) - 1);
    ps_buffer_free(head);
    *head = other;
}

/* Returns how often the message is to arrive. */
static size_t apply(struct ps_buffer *head, struct ps_buffer *body, struct ps_cursor edit)
{
    enum edit kind = ps_get_u8(&edit) % EDIT_COUNT;
    size_t place = ps_load_integer(ps_get_bytes(&edit, 2).data, 2);
    uint64_t value = ps_get_u64(&edit);
    size_t offset = 1 + place % (head->size - 1), size = PS_MIN(head->size - offset, sizeof value);
    if (kind == ADD_TO_FIELD)
        value += ps_load_integer(head->data + offset, size);
    if (kind == SET_FIELD || kind == ADD_TO_FIELD)
        ps_store_integer(head->data + offset, value, size);
    if (kind == SET_TYPE)
        change_type(head, (enum ps_message_type)(place % PS_MESSAGE_TYPE_END));
    for (size_t i = 0; kind == SET_BYTES && body->size > 0 && i < 1U << (place >> 14); i++)
        body->data[(place + i) % body->size] = (uint8_t)(value >> 8 * i);
    for (size_t i = body->size; kind == RESIZE && i < place % BODY_SIZE_MAX; i++)
        ps_put_u8(body, value >> 8 * (i % 8));
    if (kind == RESIZE)
        body->size = place % BODY_SIZE_MAX;
    script.fault_count += kind == FAULT;
    if (kind == CONTROL)
        script.control = (struct ps_message){
            PS_MSG_CONTROL, .control = {.action = (enum ps_control)(place % (PS_CONTROL_STOP + 1)),
                                        .version = value}};
    if (kind == DROP)
        return 0;
    return kind == REPEAT ? 2 + value % 40 : 1;
}

/* It goes through the codec, and so has only what a peer can send. */
static void deliver(struct sim_node *node, struct ps_input input, struct ps_span head,
                    struct ps_span body)
{
    struct ps_message *m = &input.message;
    uint8_t *copy = fuzz_copy(body);
    if (ps_message_get(m, head, (struct ps_span){copy, body.size}) ||
        ps_message_get(m, head, (struct ps_span){copy, 0})) {
        /* The simulator's own workers know only its job's versions. */
        if (m->type == PS_MSG_FINAL_PULL)
            m->final_pull.version = PS_MIN(m->final_pull.version, script.world.oracle.last_version);
        script.steps[node - node->network->nodes](node, &input);
    }
    free(copy);
}

static void step_edited(struct sim_node *node, struct ps_input *input)
{
    if (input->kind != PS_INPUT_MESSAGE) {
        script.steps[node - node->network->nodes](node, input);
        return;
    }
    struct ps_message *m = &input->message;
    struct ps_buffer head = {0}, body = {0};
    struct ps_cursor *edits = &script.edits;
    size_t count = 1;
    ps_message_put(&head, m);
    ps_put_bytes(&body, m->body.data, m->body.size);
    for (; edits->rest.size >= EDIT_SIZE && script.passed_count >= *edits->rest.data;
         script.passed_count = 0) {
        ps_get_u8(edits);
        count = apply(&head, &body, (struct ps_cursor){ps_get_bytes(edits, EDIT_SIZE - 1)});
    }
    script.passed_count++;

    /* The simulator's own workers know one job. Other jobs are for `bodies`. */
    bool has_job = *head.data == PS_MSG_ASSIGN || *head.data == PS_MSG_WELCOME;
    for (; count > 0 && node->ends[input->peer]; count--)
        deliver(node, *input, ps_buffer_span(&head),
                has_job && body.size >= m->body.size ? m->body : ps_buffer_span(&body));
    ps_buffer_free(&head);
    ps_buffer_free(&body);
}

/* The first seeds whose jobs are short. Their oracles are slow to make, so they are kept. */
static const struct sim_world *find_world(size_t number)
{
    static struct sim_world worlds[JOB_COUNT];
    static uint64_t seed;
    static size_t count;
    while (count <= number) {
        struct sim_world *w = &worlds[count];
        *w = (struct sim_world){{seed++, .watch = watch_nothing}};
        sim_oracle_open(&w->oracle, &w->network);
        const struct ps_job *job = &w->oracle.job;
        const struct ps_step_plan *plan = &job->step_plan;
        bool is_short = plan->version_count <= 8 && plan->version_count * plan->step_batches <= 32;
        if (is_short && job->options.workers <= 3 && job->options.mode == count % 2 &&
            job->layout.table_count == (count % 6 > 1))
            count++;
        else
            ps_arena_free(&w->oracle.job.arena);
    }
    return &worlds[number];
}

/* It shows what the roles' pings have said. */
static void look_at_status(const struct ps_coordinator *coordinator)
{
    struct ps_member_status member;
    FUZZ_REQUIRE(ps_activity_name(ps_coordinator_status(coordinator, 8).bottleneck));
    for (size_t position = 0; ps_coordinator_next_member(coordinator, &position, &member);)
        FUZZ_REQUIRE(member.state);
}

static void take_status(void *context, ps_peer peer, const struct ps_message *reply)
{
    FUZZ_REQUIRE(reply->type == PS_MSG_DATA && reply->body.size > 0 && *reply->body.data == '{');
}

/* As ps-ctl would. The coordinator may be another each time, and so is the lookout. */
static void send_control(struct sim_world *w)
{
    struct ps_error err;
    struct ps_setup setup = {w->oracle.job, "run"};
    struct ps_role_process station = {.tcp.transport.send = take_status, .log = &ps_log_null};
    struct ps_status_publisher *status_publisher = ps_status_publisher_new(
        (struct ps_status_publisher_config){w->head.coordinator, &setup, &station}, &err);
    fuzz_must(status_publisher ? 0 : -1, &err);
    ps_status_publisher_note(status_publisher, &(struct ps_job_event){PS_EVENT_RUNNING});
    ps_status_publisher_step(
        status_publisher,
        &(struct ps_input){PS_INPUT_MESSAGE, w->network.now_ms, .message = script.control});
    ps_status_publisher_free(status_publisher);
}

static void run_round(struct sim_world *w)
{
    struct sim_network *n = &w->network;
    for (size_t i = 0; i < w->process_count; i++)
        sim_process_run(&w->processes[i]);
    for (size_t i = 0; i < n->node_count; i++) {
        if (n->nodes[i].step && n->nodes[i].step != step_edited) {
            script.steps[i] = n->nodes[i].step;
            n->nodes[i].step = step_edited;
        }
    }
    n->now_ms += PS_TICK_MS;
    sim_advance(n);
    if (w->head.coordinator)
        look_at_status(w->head.coordinator);
    if (script.control.type && w->head.coordinator &&
        ps_coordinator_outcome(w->head.coordinator)->kind == PS_RUNNING)
        send_control(w);
    script.control = (struct ps_message){0};
    for (; script.fault_count > 0; script.fault_count--)
        sim_inject_fault(w);
}

int fuzz_machines(struct ps_span input, struct ps_error *err)
{
    struct sim_world *w = &script.world;
    script = (struct script){.edits = {input}};
    *w = *find_world(ps_get_u8(&script.edits) % JOB_COUNT);
    sim_populate(w);
    script.dial = w->head.node->transport.dial;
    for (size_t i = 0; i < w->network.node_count; i++)
        w->network.nodes[i].transport.dial = dial_known;
    for (size_t round = 0; round < ROUNDS_MAX && !w->is_done; round++)
        run_round(w);
    for (size_t i = 0; i < w->process_count; i++)
        sim_process_end(&w->processes[i], false);
    if (*w->violation.text || !w->is_done)
        return ps_fail(err, "%s", *w->violation.text ? w->violation.text : "the job does not end");
    return 0;
}

static void sow_control(struct fuzz_seeds *seeds, uint8_t job, uint8_t code, const char *title,
                        const char *refusal)
{
    const uint8_t input[1 + EDIT_SIZE] = {job, 60, CONTROL, code};
    fuzz_seeds_add(seeds, (struct fuzz_seed){title, refusal, {input, sizeof input}});
}

/* Each job, with edits that change nothing, spread over its messages; and each control. */
void fuzz_sow_machines(struct fuzz_seeds *seeds)
{
    for (int job = 0; job < JOB_COUNT; job++) {
        uint8_t input[1 + 8 * EDIT_SIZE] = {(uint8_t)job};
        for (size_t at = 1; at < sizeof input; at += EDIT_SIZE)
            memcpy(input + at, (uint8_t[]){(uint8_t)(11 + job), ADD_TO_FIELD, (uint8_t)at}, 3);
        const char *title = ps_arena_print(&seeds->arena, &(struct ps_error){0}, "job %d", job);
        fuzz_seeds_add(seeds, (struct fuzz_seed){title, .input = {input, sizeof input}});
    }
    sow_control(seeds, 0, PS_CONTROL_STATUS, "a status", NULL);
    sow_control(seeds, 0, PS_CONTROL_SAVE, "a save of a sync job", NULL);
    sow_control(seeds, 1, PS_CONTROL_SAVE, "a save of an async job", NULL);
    sow_control(seeds, 0, PS_CONTROL_STOP, "a stop, which the oracle does not expect",
                "ended before");
}
