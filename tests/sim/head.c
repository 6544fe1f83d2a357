/* Server 0's coordinator and checkpointer. Each checkpoint and each evaluation is checked against
 * the oracle. */
#include "world.h"

#include "coordinator/status.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void report(void *context, const struct ps_job_event *event)
{
    struct sim_world *w = context;
    const struct ps_job *job = &w->oracle.job;
    sim_trace(w, "event %d at version %ju %s %s", event->kind, (uintmax_t)event->version,
              event->who ? event->who : "", event->text ? event->text : "");
    /* Stripping the fences confuses the roles too, but it must show in the state itself. */
    if (event->kind == PS_EVENT_FAULT && event->text && w->sabotage != SIM_NO_FENCING &&
        (strstr(event->text, "unexpected") || strstr(event->text, "never arrived")))
        sim_violate(w, "%s: %s", event->who, event->text);
    if (event->kind != PS_EVENT_EVALUATION)
        return;
    struct ps_metrics wanted = sim_oracle_evaluate(&w->oracle, event->version);
    if (event->metrics->record_count != job->eval_record_count ||
        ps_metrics_loss(event->metrics) != ps_metrics_loss(&wanted))
        sim_violate(w, "the evaluation of version %ju is wrong", (uintmax_t)event->version);
    w->has_final_evaluation |= event->version == w->oracle.last_version;
}

static void connect_checkpointer(struct sim_world *w, const struct ps_cluster *cluster,
                                 bool is_saving)
{
    struct sim_head *h = &w->head;
    struct ps_error err;
    assert(!h->kv.servers);
    h->is_saving = is_saving;
    h->block = h->asked_count = h->next_hash = 0;
    if (ps_kv_client_open(&h->kv, &h->checkpointer->transport, cluster, h->node->address.text,
                          SIM_FLOATS, ps_job_peer_timeout_ms(&w->oracle.job), &err) < 0)
        abort();
}

static void restore(void *context, const struct ps_cluster *cluster)
{
    struct sim_world *w = context;
    w->head.position = w->saved_position;
    w->head.state = w->saved_state;
    connect_checkpointer(w, cluster, false);
}

static void save(void *context, const struct ps_cluster *cluster,
                 const struct ps_training_state *position)
{
    struct sim_world *w = context;
    w->head.position = *position;
    w->head.state.table = (struct sim_table){0};
    connect_checkpointer(w, cluster, true);
}

static void name_records(void *context, uint64_t batch, struct ps_error *text)
{
    ps_error_append(text, "batch %ju", (uintmax_t)batch);
}

static bool is_same(const float *a, const float *b)
{
    for (size_t i = 0; i < SIM_FLOATS; i++)
        if (a[i] != b[i])
            return false;
    return true;
}

static int write_checkpoint(struct sim_world *w, struct ps_error *err)
{
    const struct sim_head *h = &w->head;
    const struct sim_state *wanted = &w->oracle.states[h->position.version];
    if (!is_same(h->state.blocks[0], wanted->blocks[0]) ||
        !is_same(h->state.blocks[1], wanted->blocks[1]) ||
        !sim_table_equals(&h->state.table, &wanted->table, w->oracle.job.options.mode == PS_SYNC) ||
        h->position.record_count != wanted->record_count)
        sim_violate(w, "the checkpoint of version %ju is wrong", (uintmax_t)h->position.version);
    if (h->position.version <= w->saved_position.version)
        sim_violate(w, "version %ju is saved a second time", (uintmax_t)h->position.version);
    if (w->is_disk_full) {
        w->is_disk_full = false;
        return ps_fail(err, "the disk is full");
    }
    w->has_saved_best |= h->position.version == w->oracle.early_stopping.best.version;
    w->saved_position = h->position;
    w->saved_state = h->state;
    return 0;
}

/* Each of these takes the last answer, and returns whether it has asked again. */

static bool save_table(struct sim_world *w, size_t row_size)
{
    struct sim_head *h = &w->head;
    const struct ps_message *answer = &h->kv.answer;
    struct ps_table_state state;
    if (h->asked_count == 1) {
        ps_table_state_get(&(struct ps_cursor){.rest = answer->body}, &state);
        h->state.table.decay = state.decay;
    } else if (h->asked_count > 1) {
        if (!sim_table_take_page(&h->state.table, answer->body, row_size))
            sim_violate(w, "a page of version %ju is malformed", (uintmax_t)h->position.version);
        h->next_hash = answer->row_page.last_hash + 1;
        if (h->next_hash == 0)
            return false;
    }
    struct ps_message request = {PS_MSG_DUMP_ROWS, .dump_rows = {.version = h->position.version,
                                                                 .first_hash = h->next_hash}};
    if (h->asked_count++ == 0)
        request =
            (struct ps_message){PS_MSG_TABLE_STATE, .table_state.version = h->position.version};
    ps_kv_client_ask(&h->kv, ps_server_of(h->next_hash, h->kv.server_count), request);
    return true;
}

static bool load_table(struct sim_head *h, size_t row_size)
{
    const struct sim_table *table = &h->state.table;
    if (h->position.version == 0 || h->asked_count == h->kv.server_count)
        return false;
    struct ps_buffer page = {0};
    sim_table_put_page(table, &page, row_size, h->asked_count, h->kv.server_count);
    ps_kv_client_ask(&h->kv, h->asked_count++,
                     (struct ps_message){PS_MSG_LOAD_ROWS,
                                         .load_rows.decay_halvings = table->decay.halvings,
                                         .load_rows.decay_fraction = table->decay.fraction,
                                         .body = ps_buffer_span(&page)});
    ps_buffer_free(&page);
    return true;
}

static void step_checkpointer(struct sim_node *node, struct ps_input *input)
{
    struct sim_world *w = node->owner;
    struct sim_head *h = &w->head;
    struct ps_error err;
    enum ps_kv_client_event event = ps_kv_client_step(&h->kv, input, &err);
    if (event == PS_KV_CLIENT_PENDING)
        return;
    if (event == PS_KV_CLIENT_DONE &&
        h->block <= ps_optimizer_state_count(&w->oracle.job.options.optimizer)) {
        struct ps_msg_pull request = {.read = {PS_READ_BACKGROUND, h->position.version},
                                      .vector = h->block};
        float *values = h->state.blocks[h->block++];
        if (h->is_saving)
            ps_kv_client_pull(&h->kv, request, (struct ps_slice){0, SIM_FLOATS}, values);
        else
            ps_kv_client_load(&h->kv, request.vector, (struct ps_slice){0, SIM_FLOATS}, values);
        return;
    }
    if (event == PS_KV_CLIENT_DONE && w->oracle.job.layout.table_count > 0) {
        size_t row_size = ps_row_size(ps_job_row_form(&w->oracle.job, 0));
        if (h->is_saving ? save_table(w, row_size) : load_table(h, row_size))
            return;
    }
    ps_kv_client_close(&h->kv);
    bool has_failed = event != PS_KV_CLIENT_DONE || (h->is_saving && write_checkpoint(w, &err) < 0);
    if (h->is_saving)
        ps_coordinator_saved(h->coordinator, has_failed ? &err : NULL);
    else
        ps_coordinator_restored(h->coordinator, &h->position, has_failed ? &err : NULL);
}

static void check_status(struct sim_world *w)
{
    struct ps_job_status status =
        ps_coordinator_status(w->head.coordinator, w->oracle.last_version);
    double sum = 0, least = 0;
    for (size_t i = 0; i < PS_ACTIVITY_COUNT; i++) {
        sum += status.shares[i];
        least = fmin(least, status.shares[i]);
    }
    if (fabs(sum - 1) > 1e-6 || least < 0 || !(status.records_per_second >= 0) ||
        status.seconds_left < 0)
        sim_violate(w, "the status is inconsistent");
    struct ps_member_status member;
    for (size_t at = 0; ps_coordinator_next_member(w->head.coordinator, &at, &member);)
        if (member.role == PS_ROLE_CHIEF ? member.number > 0 : member.number == 0)
            sim_violate(w, "the status has %s as server %d", member.name, member.number);
}

static void step_coordinator(struct sim_node *node, struct ps_input *input)
{
    struct sim_world *w = node->owner;
    ps_coordinator_step(w->head.coordinator, input);
    if (input->kind == PS_INPUT_TICK)
        check_status(w);
}

void sim_head_start(struct sim_world *w)
{
    struct sim_head *h = &w->head;
    struct ps_error err;
    /* Each start may use another number of the servers; the rest stand by. */
    size_t server_count = 0;
    for (size_t i = 0; i < w->process_count; i++)
        server_count += w->processes[i].role >= PS_ROLE_SERVER;
    w->oracle.job.options.servers = 1 + sim_draw(&w->network, server_count);
    struct ps_coordinator_callbacks callbacks = {h->node->transport, w, report, restore, save,
                                                 name_records};
    h->coordinator = ps_coordinator_new(callbacks, &w->oracle.job,
                                        sim_draw(&w->network, UINT64_MAX), SIM_WAIT_MS, &err);
    assert(h->coordinator);
    h->node->step = step_coordinator;
    h->checkpointer->step = step_checkpointer;
}

void sim_head_end(struct sim_world *w, bool vanishes)
{
    struct sim_head *h = &w->head;
    ps_kv_client_close(&h->kv);
    sim_take_down(h->checkpointer, vanishes);
    sim_take_down(h->node, vanishes);
    ps_coordinator_free(h->coordinator);
    h->coordinator = NULL;
}
