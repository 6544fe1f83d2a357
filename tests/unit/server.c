/* A server alone: the priority of a checkpoint's reads. Its clock stands still. */
#include "check.h"

#include "server/server.h"

enum { COORDINATOR, WORKER, CHECKPOINTER, PEER_COUNT };
enum { NOW_MS = 1000, GENERATION = 1 };

struct rig {
    struct ps_server *server;
    enum ps_message_type last[PEER_COUNT]; /* that each peer was sent */
};

static int dial(void *context, const char *address, enum ps_service service, ps_peer *peer,
                struct ps_error *err)
{
    *peer = COORDINATOR;
    return 0;
}

static void send_message(void *context, ps_peer peer, const struct ps_message *message)
{
    struct rig *r = context;
    r->last[peer] = message->type;
}

static void close_peer(void *context, ps_peer peer)
{
}

static void feed(struct rig *r, enum ps_input_kind kind)
{
    ps_server_step(r->server, &(struct ps_input){.kind = kind, .now_ms = NOW_MS});
}

/* Returns the type of the reply, or 0 if none has come. */
static enum ps_message_type ask(struct rig *r, ps_peer peer, struct ps_message message)
{
    message.generation = GENERATION;
    r->last[peer] = 0;
    struct ps_input input = {
        .kind = PS_INPUT_MESSAGE, .now_ms = NOW_MS, .peer = peer, .message = message};
    ps_server_step(r->server, &input);
    return r->last[peer];
}

static void put_job(struct ps_buffer *bytes)
{
    struct ps_error err;
    struct ps_tensor tensor = {"w", .shape = {1, {1}}};
    struct ps_table_spec table = {.name = "t", .width = 1};
    struct ps_field field = {"x"};
    struct ps_job job = {.model_name = "",
                         .model_text = "",
                         .schema = {&field, 1},
                         .layout = {&tensor, 1, 1, .tables = &table, .table_count = 1},
                         .data[PS_DATA_TRAIN].record_count = 1};
    assert_succeeds(
        ps_job_settings_complete(&job.settings, &job.arena, &(struct ps_settings){0}, &err));
    ps_job_put(bytes, &job);
    ps_arena_free(&job.arena);
}

/* The server has started, and has pinned version 0. */
static void open_rig(struct rig *r)
{
    struct ps_error err;
    struct ps_transport transport = {
        .context = r, .dial = dial, .send = send_message, .close = close_peer};
    struct ps_coordinator_client_config config = {.address = "",
                                                  .role = PS_ROLE_CHIEF,
                                                  .name = "",
                                                  .detail = "",
                                                  .wait_ms = NOW_MS,
                                                  .log = &ps_log_null};
    r->server = ps_server_new(transport, (struct ps_parallel_for){0}, config, &err);
    require(r->server);
    feed(r, PS_INPUT_TICK);
    feed(r, PS_INPUT_OPENED);
    struct ps_buffer job = {0};
    put_job(&job);
    struct ps_message assign = {PS_MSG_ASSIGN, .assign.server_count = 1,
                                .body = ps_buffer_span(&job)};
    assert_int_equal(ask(r, COORDINATOR, assign), PS_MSG_READY);
    ps_buffer_free(&job);
    ask(r, COORDINATOR, (struct ps_message){PS_MSG_START});
    assert_int_equal(ask(r, COORDINATOR, (struct ps_message){PS_MSG_PIN, .pin.count = 1}),
                     PS_MSG_PINNED);
}

static void an_idle_server_answers_a_checkpoint_at_once(void **state)
{
    struct rig r;
    open_rig(&r);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(ask(&r, CHECKPOINTER, (struct ps_message){PS_MSG_TABLE_STATE}),
                         PS_MSG_DATA);
        assert_int_equal(ask(&r, CHECKPOINTER, (struct ps_message){PS_MSG_DUMP_ROWS}),
                         PS_MSG_ROW_PAGE);
    }
    ps_server_free(r.server);
}

static void a_checkpoint_gives_way_to_training_until_the_next_tick(void **state)
{
    struct rig r;
    open_rig(&r);
    assert_int_equal(ask(&r, CHECKPOINTER, (struct ps_message){PS_MSG_DUMP_ROWS}), PS_MSG_ROW_PAGE);
    assert_int_equal(ask(&r, WORKER, (struct ps_message){PS_MSG_PULL, .pull.count = 1}),
                     PS_MSG_VALUES);
    assert_int_equal(ask(&r, CHECKPOINTER, (struct ps_message){PS_MSG_DUMP_ROWS}), 0);
    feed(&r, PS_INPUT_TICK);
    assert_int_equal(r.last[CHECKPOINTER], PS_MSG_ROW_PAGE);
    ps_server_free(r.server);
}

RUN_TESTS(TEST(an_idle_server_answers_a_checkpoint_at_once),
          TEST(a_checkpoint_gives_way_to_training_until_the_next_tick))
