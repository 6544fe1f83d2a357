/* A server alone: the priority of a checkpoint's reads, patches, and tables that share their keys.
 * Its clock stands still. */
#include "check.h"

#include "server/server.h"

enum { COORDINATOR, WORKER, CHECKPOINTER, PEER_COUNT };
enum { NOW_MS = 1000, GENERATION = 1, BODY_FLOATS_MAX = 64 };

/* Table 0 has a width of 1, and table 1 of 2. Every row starts as zeros. */
enum { ALONE = 0, WITH_TABLE_1 = 1 };

struct rig {
    struct ps_server *server;
    enum ps_message_type last[PEER_COUNT]; /* that each peer was sent */
    float body[BODY_FLOATS_MAX];           /* of the last VALUES */
    size_t body_size;
    bool is_closed;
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
    if (message->type == PS_MSG_VALUES) {
        r->body_size = message->body.size;
        require(r->body_size <= sizeof r->body);
        memcpy(r->body, message->body.data, r->body_size);
    }
}

static void close_peer(void *context, ps_peer peer)
{
    struct rig *r = context;
    r->is_closed = true;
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

static void put_job(struct ps_buffer *bytes, const char *settings)
{
    struct ps_error err;
    struct ps_tensor tensor = {"w", .shape = {1, {1}}};
    struct ps_table_spec tables[] = {{.name = "t", .width = 1}, {.name = "u", .width = 2}};
    struct ps_field field = {"x"};
    struct ps_job job = {.model_name = "",
                         .model_text = "any, so that its workers fetch ahead",
                         .schema = {&field, 1},
                         .layout = {&tensor, 1, 1, .tables = tables, .table_count = 2},
                         .data[PS_DATA_TRAIN].record_count = 100};
    assert_succeeds(ps_settings_parse_pairs(&job.settings, &job.arena, settings, &err));
    assert_succeeds(
        ps_job_settings_complete(&job.settings, &job.arena, &(struct ps_settings){0}, &err));
    ps_job_put(bytes, &job);
    ps_arena_free(&job.arena);
}

/* The server has started, and has pinned version 0. */
static void open_rig(struct rig *r, const char *settings)
{
    struct ps_error err;
    *r = (struct rig){0};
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
    put_job(&job, settings);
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
    open_rig(&r, "epochs=1");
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
    open_rig(&r, "epochs=1");
    assert_int_equal(ask(&r, CHECKPOINTER, (struct ps_message){PS_MSG_DUMP_ROWS}), PS_MSG_ROW_PAGE);
    assert_int_equal(ask(&r, WORKER, (struct ps_message){PS_MSG_PULL, .pull.count = 1}),
                     PS_MSG_VALUES);
    assert_int_equal(ask(&r, CHECKPOINTER, (struct ps_message){PS_MSG_DUMP_ROWS}), 0);
    feed(&r, PS_INPUT_TICK);
    assert_int_equal(r.last[CHECKPOINTER], PS_MSG_ROW_PAGE);
    ps_server_free(r.server);
}

#define PLAIN_SGD "batch=1,optimizer=sgd,momentum=0,lr=1,schedule=constant"

/* Sends two keys with a gradient of -1 throughout, so that a row counts its updates. */
static enum ps_message_type push_rows(struct rig *r, struct ps_msg_push_rows head, uint64_t key)
{
    size_t width = head.followers ? 3 : head.table + 1;
    const struct {
        uint64_t keys[2];
        uint32_t frequencies[2];
        float gradient[6];
    } body = {{key, key + 1}, {1, 1}, {-1, -1, -1, -1, -1, -1}};
    size_t size = sizeof body.keys + sizeof body.frequencies + 2 * width * sizeof(float);
    head.attempt = head.batch + 1;
    return ask(r, WORKER,
               (struct ps_message){PS_MSG_PUSH_ROWS, .push_rows = head,
                                   .body = {(const uint8_t *)&body, size}});
}

static void end_push(struct rig *r, uint64_t batch, uint64_t push_rows_count)
{
    struct ps_msg_push_end end = {.push = {.attempt = batch + 1, .batch = batch},
                                  .push_rows_count = push_rows_count};
    struct ps_span zero = {(const uint8_t *)&(float){0}, sizeof(float)};
    assert_int_equal(
        ask(r, WORKER, (struct ps_message){PS_MSG_PUSH_END, .push_end = end, .body = zero}),
        PS_MSG_ACK);
}

static void commit(struct rig *r, uint64_t version, size_t batch_count)
{
    const uint64_t attempts[] = {version * batch_count + 1, version * batch_count + 2};
    ask(r, COORDINATOR,
        (struct ps_message){PS_MSG_COMMIT, .commit = {.version = version, .clip_scale = 1},
                            .body = {(const uint8_t *)attempts, batch_count * sizeof *attempts}});
}

static void take_step(struct rig *r, uint64_t version, uint64_t key)
{
    push_rows(r, (struct ps_msg_push_rows){.batch = version, .followers = WITH_TABLE_1}, key);
    end_push(r, version, 1);
    commit(r, version, 1);
}

/* Of the keys 1 to 3 in both tables. */
static void look_up(struct rig *r, struct ps_msg_lookup request)
{
    static const uint64_t keys[] = {1, 2, 3};
    request.followers = WITH_TABLE_1;
    request.is_training = true;
    assert_int_equal(ask(r, WORKER,
                         (struct ps_message){PS_MSG_LOOKUP, .lookup = request,
                                             .body = {(const uint8_t *)keys, sizeof keys}}),
                     PS_MSG_VALUES);
}

/* Returns the bits of the keys that have changed. */
static unsigned patch(struct rig *r, uint64_t version, uint64_t held_version)
{
    look_up(r, (struct ps_msg_lookup){.read = {PS_READ_VERSION, version},
                                      .is_patch = true,
                                      .held_version = held_version});
    return ((const uint8_t *)r->body)[--r->body_size] & 7;
}

#define assert_rows(r, ...)                                                                        \
    do {                                                                                           \
        const float wanted[] = {__VA_ARGS__};                                                      \
        assert_int_equal((r).body_size, sizeof wanted);                                            \
        assert_memory_equal((r).body, wanted, sizeof wanted);                                      \
    } while (0)

static void a_patch_has_the_changed_rows_before_the_others_are_updated(void **state)
{
    struct rig r;
    open_rig(&r, PLAIN_SGD);
    take_step(&r, 0, 2);
    take_step(&r, 1, 3);
    assert_int_equal(patch(&r, 2, 1), 4);
    assert_rows(r, 2, 2, 2);
    assert_true(ps_server_has_idle_work(r.server));
    while (ps_server_has_idle_work(r.server))
        ps_server_do_idle_work(r.server, NOW_MS);
    assert_int_equal(patch(&r, 2, 1), 4);
    assert_rows(r, 2, 2, 2);
    assert_int_equal(patch(&r, 2, 2), 0);
    assert_int_equal(r.body_size, 0);
    assert_int_equal(patch(&r, 2, 0), 7);
    assert_rows(r, 0, 1, 2, 0, 0, 1, 1, 2, 2);
    ps_server_free(r.server);
}

static void a_patch_has_every_row_of_a_table_that_decays(void **state)
{
    struct rig r;
    open_rig(&r, PLAIN_SGD ",table=weight-decay=0.5");
    take_step(&r, 0, 1);
    take_step(&r, 1, 3);
    assert_int_equal(patch(&r, 2, 1), 7);
    assert_rows(r, 0.5F, 0.5F, 1, 0.5F, 0.5F, 0.5F, 0.5F, 1, 1);
    ps_server_free(r.server);
}

/* A worker of the C API pushes each table alone, and may share a step with a ps-work. */
static void tables_may_share_their_keys_in_only_some_of_a_steps_batches(void **state)
{
    struct rig r;
    open_rig(&r, PLAIN_SGD ",grads-to-wait=2");
    push_rows(&r, (struct ps_msg_push_rows){.followers = WITH_TABLE_1}, 1);
    end_push(&r, 0, 1);
    push_rows(&r, (struct ps_msg_push_rows){.batch = 1, .table = 0}, 1);
    push_rows(&r, (struct ps_msg_push_rows){.batch = 1, .table = 1, .sequence = 1}, 2);
    end_push(&r, 1, 2);
    commit(&r, 0, 2);
    assert_int_equal(patch(&r, 1, 0), 7);
    assert_rows(r, 1, 1, 0, 0.5F, 0.5F, 1, 1, 0.5F, 0.5F);
    ps_server_free(r.server);
}

static void lists_of_tables_that_do_not_fit_close_the_connection(void **state)
{
    static const struct ps_msg_push_rows seconds[] = {
        {.sequence = 1, .table = 0, .followers = ALONE},
        {.sequence = 1, .table = 1, .followers = ALONE},
        {.sequence = 0, .table = 1, .followers = 1},
        {.sequence = 0, .table = 0, .followers = UINT64_C(1) << 63}};
    for (size_t i = 0; i < PS_COUNT_OF(seconds); i++) {
        struct rig r;
        open_rig(&r, PLAIN_SGD);
        assert_int_equal(push_rows(&r, (struct ps_msg_push_rows){.followers = WITH_TABLE_1}, 1),
                         PS_MSG_ACK);
        assert_int_equal(push_rows(&r, seconds[i], 3), 0);
        assert_true(r.is_closed);
        ps_server_free(r.server);
    }
}

RUN_TESTS(TEST(a_patch_has_the_changed_rows_before_the_others_are_updated),
          TEST(a_patch_has_every_row_of_a_table_that_decays),
          TEST(tables_may_share_their_keys_in_only_some_of_a_steps_batches),
          TEST(lists_of_tables_that_do_not_fit_close_the_connection),
          TEST(an_idle_server_answers_a_checkpoint_at_once),
          TEST(a_checkpoint_gives_way_to_training_until_the_next_tick))
