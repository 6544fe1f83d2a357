/* Those that take a peer's messages outside of a simulated job. The input's first byte says which.
 *
 * Then come two parts for each event. The first has a letter for its kind, a byte for its peer, and
 * a message's head; the second has the body. */
#include "bench.h"
#include "drive.h"
#include "eval/coordinator.h"
#include "runtime/data_service.h"
#include "runtime/server/checkpoint_service.h"
#include "runtime/tensor_declaration.h"
#include "target.h"

#include <sodium.h>

#define CHECKPOINT "tests/formats/v2.ckpt"

enum service { SCHEDULER, DATA_SERVICE, RECEPTION, SERVICE_COUNT };
enum { MESSAGE = 'm', CLOSING = 'c', PAUSE = 'p' };
enum { PEER_COUNT = PS_DOWNLOADS_MAX + 1, PAUSE_MS = 4000, WAIT_MS = 60000 };
enum { RECORD_COUNT = 3, TASK_RECORDS = 2 };

/* The scheduler's variants. The data service's are how far its job is: started, trained and saved.
 */
enum { PREDICTS = 1, IS_ENSEMBLE = 2 };

struct talk {
    struct ps_span rest;
    unsigned variant;
    struct ps_transport transport;
    struct ps_input input;
    uint8_t *body;
    struct ps_error refusal; /* the last; it is empty if there was none */
};

static void take_reply(void *context, ps_peer peer, const struct ps_message *m)
{
    struct talk *t = context;
    FUZZ_REQUIRE(peer < PEER_COUNT);
    free(fuzz_copy(m->body));
    if (m->type == PS_MSG_REFUSE)
        ps_error_set(&t->refusal, PS_ERROR_FAILED, "refused: %.*s", (int)m->refuse.reason.size,
                     (const char *)m->refuse.reason.data);
}

static void take_closing(void *context, ps_peer peer)
{
    struct talk *t = context;
    ps_error_set(&t->refusal, PS_ERROR_FAILED, "it has hung up");
}

/* As on the wire, what is no message closes its connection. */
static bool next_input(struct talk *t)
{
    static const struct ps_error cause = {PS_ERROR_PASSING, .text = "it has closed"};
    if (t->rest.size == 0)
        return false;
    struct ps_cursor head = {fuzz_cut(&t->rest, FUZZ_BREAK)};
    struct ps_span body = fuzz_cut(&t->rest, FUZZ_BREAK);
    uint8_t kind = ps_get_u8(&head);
    free(t->body);
    body.data = t->body = fuzz_copy(body);
    t->input = (struct ps_input){PS_INPUT_CLOSED, t->input.now_ms, ps_get_u8(&head) % PEER_COUNT,
                                 "127.0.0.1:1", .cause = &cause};
    if (kind == PAUSE)
        t->input = (struct ps_input){PS_INPUT_TICK, t->input.now_ms + PAUSE_MS};
    else if (kind != CLOSING && ps_message_get(&t->input.message, head.rest, body))
        t->input.kind = PS_INPUT_MESSAGE;
    return true;
}

static void take_results(struct ps_eval_coordinator *scheduler)
{
    struct ps_eval_result eval_result;
    for (struct ps_buffer rows; ps_eval_coordinator_take_rows(scheduler, &rows);)
        ps_buffer_free(&rows);
    if (!ps_eval_coordinator_take_metrics(scheduler, &eval_result))
        return;
    for (size_t i = 0; i < eval_result.count; i++) {
        ps_metrics_finalize(&eval_result.metrics[i]);
        ps_metrics_to_text(&eval_result.metrics[i], true);
    }
    ps_eval_result_close(&eval_result);
}

static int talk_to_scheduler(struct talk *t, struct ps_arena *arena, struct ps_error *err)
{
    struct ps_eval_request request = {TASK_RECORDS, t->variant & IS_ENSEMBLE,
                                      .predicts = t->variant & PREDICTS};
    struct ps_eval_coordinator_config config = {t->transport, &ps_log_null, &request,    {0},
                                                RECORD_COUNT, 2 * PAUSE_MS, 8 * PAUSE_MS};
    struct ps_eval_coordinator *scheduler = ps_eval_coordinator_new(config, err);
    fuzz_must(scheduler ? 0 : -1, err);
    for (int i = 0; i < 2; i++)
        fuzz_must(ps_eval_coordinator_add(scheduler, ps_text_span("a name"), 1, TASK_RECORDS, err),
                  err);
    while (!ps_eval_coordinator_get_view(scheduler).failure && next_input(t)) {
        ps_eval_coordinator_step(scheduler, &t->input);
        take_results(scheduler);
    }
    struct ps_eval_coordinator_view view = ps_eval_coordinator_get_view(scheduler);
    FUZZ_REQUIRE(view.done_count <= 2 * (uint64_t)RECORD_COUNT && view.worker_count <= PEER_COUNT);
    int result = 0;
    if (view.failure)
        result = ps_fail(err, "it has failed: %s", view.failure->text);
    else if (view.candidate_count > 0)
        result = ps_fail(err, "some records are not evaluated");
    ps_eval_coordinator_end(scheduler, NULL);
    *t->refusal.text = '\0'; /* at its end it hangs up on all */
    ps_eval_coordinator_free(scheduler);
    return result;
}

static int talk_to_data_service(struct talk *t, struct ps_arena *arena, struct ps_error *err)
{
    static const uint8_t secret[PS_SHARED_KEY_SIZE];
    struct ps_shared_key key = {secret};
    struct ps_tcp_transport coordinator = {0}; /* its loop has no peers, and is only woken */
    struct ps_buffer checkpoint = {0};
    fuzz_read_source(&checkpoint, CHECKPOINT, arena);
    fuzz_write_file("ckpt-000000001", ps_buffer_span(&checkpoint), arena);
    FUZZ_REQUIRE(sodium_init() >= 0);
    fuzz_must(ps_tcp_transport_open(&coordinator, &key, err), err);
    struct ps_checkpoint_service checkpoints = {.run = ps_dirfd_path_of(fuzz_folder()),
                                                .coordinator_loop = coordinator.loop,
                                                .start_count = t->variant % 4 > 0,
                                                .version = t->variant % 4 > 1,
                                                .saved_version = t->variant % 4 > 2};
    struct ps_data_service service = {.data[PS_DATA_TRAIN] = fuzz_sample_data(),
                                      .context = &checkpoints,
                                      .answer = ps_checkpoint_service_answer,
                                      .forget = ps_checkpoint_service_forget};
    while (next_input(t))
        ps_data_service_step(&service, &t->transport, &t->input);
    ps_checkpoint_service_free(&checkpoints);
    ps_tcp_transport_close(&coordinator);
    ps_buffer_free(&checkpoint);
    return 0;
}

static int talk_to_reception(struct talk *t, struct ps_arena *arena, struct ps_error *err)
{
    struct ps_declaration_receiver r = {&t->transport, ps_dirfd_path_of(fuzz_folder()), WAIT_MS};
    int result = 0;
    while (result == 0 && !r.is_done && next_input(t))
        result = ps_declaration_receiver_step(&r, &t->input, err);
    ps_declaration_receiver_discard(&r);
    FUZZ_REQUIRE(ps_dirfd_path_exists(ps_dirfd_path_join(r.run, arena, err, PS_DECLARATION_FILE)) ==
                 r.is_done);
    return result < 0 || r.is_done ? result : ps_fail(err, "nothing is declared");
}

int fuzz_services(struct ps_span input, struct ps_error *err)
{
    static int (*const talkers[SERVICE_COUNT])(struct talk *, struct ps_arena *,
                                               struct ps_error *) = {
        talk_to_scheduler, talk_to_data_service, talk_to_reception};
    struct ps_cursor in = {input};
    struct ps_arena arena = {0};
    unsigned choice = ps_get_u8(&in);
    struct talk t = {in.rest, choice / SERVICE_COUNT, {&t, NULL, take_reply, take_closing}};
    int result = talkers[choice % SERVICE_COUNT](&t, &arena, err);
    free(t.body);
    ps_arena_free(&arena);
    return result == 0 && *t.refusal.text ? ps_fail(err, "%s", t.refusal.text) : result;
}

static void begin(struct ps_buffer *out, enum service service, unsigned variant)
{
    out->size = 0;
    ps_put_u8(out, service + SERVICE_COUNT * variant);
}

static void put_event(struct ps_buffer *out, uint8_t kind, ps_peer peer, struct ps_message m)
{
    ps_put_u8(out, kind);
    ps_put_u8(out, peer);
    if (kind == MESSAGE)
        ps_message_put(out, &m);
    ps_put_bytes(out, FUZZ_BREAK, strlen(FUZZ_BREAK));
    ps_put_bytes(out, m.body.data, m.body.size);
    ps_put_bytes(out, FUZZ_BREAK, strlen(FUZZ_BREAK));
}

static void sow(struct fuzz_seeds *seeds, const struct ps_buffer *out, const char *title,
                const char *refusal)
{
    fuzz_seeds_add(seeds, (struct fuzz_seed){title, refusal, ps_buffer_span(out)});
}

static void put_joining(struct ps_buffer *out, ps_peer peer)
{
    put_event(out, MESSAGE, peer,
              (struct ps_message){PS_MSG_JOIN, .join.name = ps_text_span("a worker")});
    put_event(out, MESSAGE, peer, (struct ps_message){PS_MSG_READY});
    put_event(out, MESSAGE, peer, (struct ps_message){PS_MSG_PING});
}

static void put_report(struct ps_buffer *out, ps_peer peer, unsigned variant, uint64_t attempt,
                       uint64_t record_count)
{
    struct ps_buffer body = {0};
    struct ps_eval_result eval_result = {(struct ps_metrics[]){{record_count}, {record_count}},
                                         variant & IS_ENSEMBLE ? 2 : 1};
    if (variant & PREDICTS)
        ps_put_bytes(&eval_result.rows, "a row\n", 6);
    ps_eval_result_put(&body, &eval_result);
    put_event(out, MESSAGE, peer,
              (struct ps_message){PS_MSG_REPORT, .report.attempt = attempt,
                                  .body = ps_buffer_span(&body)});
    ps_buffer_free(&eval_result.rows);
    ps_buffer_free(&body);
}

/* Workers and attempts take their numbers from one count, so the first attempt is 2. */
static void sow_scheduler(struct fuzz_seeds *seeds, struct ps_buffer *out)
{
    static const char *const titles[] = {"scores", "rows", "an ensemble", "an ensemble's rows"};
    for (unsigned variant = 0; variant < PS_COUNT_OF(titles); variant++) {
        begin(out, SCHEDULER, variant);
        put_joining(out, 0);
        for (uint64_t task = 0; task < 4; task++)
            put_report(out, 0, variant, 2 + task, task % 2 ? 1 : TASK_RECORDS);
        sow(seeds, out, titles[variant], NULL);
    }
    begin(out, SCHEDULER, 0);
    put_joining(out, 0);
    put_joining(out, 1);
    put_event(out, CLOSING, 1, (struct ps_message){0});
    put_event(out, PAUSE, 0, (struct ps_message){0});
    put_event(out, MESSAGE, 0,
              (struct ps_message){PS_MSG_REPORT, .report.attempt = 2,
                                  .report.outcome = PS_TASK_FAILED,
                                  .report.reason = ps_text_span("trouble")});
    sow(seeds, out, "one worker dies, and the other fails", "trouble");
}

static void sow_data_service(struct fuzz_seeds *seeds, struct ps_buffer *out)
{
    static const char *const titles[] = {"a pull before the start", "a pull before a step",
                                         "a pull before the save", "a pull"};
    uint64_t digest = ps_catalog_digest(ps_dataset_catalog(fuzz_sample_data()));
    begin(out, DATA_SERVICE, 0);
    put_event(out, MESSAGE, 0, (struct ps_message){PS_MSG_DECLARE});
    put_event(out, MESSAGE, 0,
              (struct ps_message){PS_MSG_FETCH_CHUNK, .fetch_chunk.catalog_digest = digest});
    sow(seeds, out, "a chunk", NULL);
    put_event(out, MESSAGE, 0,
              (struct ps_message){PS_MSG_FETCH_CHUNK,
                                  .fetch_chunk = {.catalog_digest = digest, .chunk = 1}});
    sow(seeds, out, "a chunk beyond the last", "hung up");
    struct ps_message pull = {PS_MSG_FETCH_CHECKPOINT};
    for (unsigned variant = 0; variant < PS_COUNT_OF(titles); variant++) {
        begin(out, DATA_SERVICE, variant);
        for (ps_peer i = 0; i < 3; i++)
            put_event(out, MESSAGE, i / 2, pull);
        put_event(out, CLOSING, 0, (struct ps_message){0});
        sow(seeds, out, titles[variant], NULL);
    }
    pull.fetch_checkpoint.offset = 1;
    put_event(out, MESSAGE, 0, pull);
    sow(seeds, out, "a pull that skips a byte", "cannot go on from byte 1");
}

static void sow_reception(struct fuzz_seeds *seeds, struct ps_buffer *out)
{
    enum { CUT = 100 };
    struct ps_buffer file = {0};
    fuzz_read_source(&file, CHECKPOINT, &seeds->arena);
    struct ps_message first = {PS_MSG_DECLARE, .declare.total_size = file.size,
                               .body = {file.data, CUT}};
    struct ps_message second = {PS_MSG_DECLARE, .declare.offset = CUT,
                                .declare.total_size = file.size,
                                .body = {file.data + CUT, file.size - CUT}};
    begin(out, RECEPTION, 0);
    put_event(out, MESSAGE, 2, (struct ps_message){PS_MSG_JOIN, .join.role = PS_ROLE_SERVER});
    put_event(out, MESSAGE, 0, (struct ps_message){PS_MSG_DECLARE});
    put_event(out, MESSAGE, 0, first);
    put_event(out, MESSAGE, 1, first);
    put_event(out, CLOSING, 0, (struct ps_message){0});
    put_event(out, MESSAGE, 1, second);
    put_event(out, MESSAGE, 1, first);
    put_event(out, PAUSE, 0, (struct ps_message){0});
    sow(seeds, out, "half a declaration", "nothing is declared");
    put_event(out, MESSAGE, 1, second);
    sow(seeds, out, "a declaration by the second who tries", NULL);
    begin(out, RECEPTION, 0);
    first.declare.total_size = CUT;
    put_event(out, MESSAGE, 0, first);
    sow(seeds, out, "a declaration that ends early", "truncated");
    ps_buffer_free(&file);
}

void fuzz_sow_services(struct fuzz_seeds *seeds)
{
    struct ps_buffer out = {0};
    sow_scheduler(seeds, &out);
    sow_data_service(seeds, &out);
    sow_reception(seeds, &out);
    ps_buffer_free(&out);
}
