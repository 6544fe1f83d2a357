#include "coordinator/state.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LAST_CALL_MS = 120000 };

/* A server that listens on every interface is found where its connection came from. If that is
 * our own machine, the host stays empty, which stands for wherever a worker finds server 0. */
static int locate_server(struct ps_member *server, const char *source, struct ps_error *err)
{
    struct ps_address_parts own, seen;
    if (server->role == PS_ROLE_FIRST_SERVER) {
        server->detail = (struct ps_address){""};
        return 0;
    }
    if (ps_address_split(&own, server->detail.text, err) < 0 ||
        ps_address_split(&seen, source, err) < 0)
        return -1;
    if (ps_host_is_loopback(own.host) && !ps_host_is_loopback(seen.host))
        return ps_fail(err,
                       "this server listens on %s, which other machines cannot reach; "
                       "give it --listen :PORT, or --advertise",
                       server->detail.text);
    if (ps_host_is_wildcard(own.host))
        server->detail = ps_address_join(ps_host_is_loopback(seen.host) ? "" : seen.host, own.port);
    return 0;
}

static int describe_member(struct ps_coordinator *c, struct ps_member *member,
                           const struct ps_input *input, struct ps_error *err)
{
    static const char *const nouns[PS_ROLE_COUNT] = {"worker", "side-car", "server", "server 0"};
    const struct ps_msg_join *join = &input->message.join;
    if (input->message.type != PS_MSG_JOIN)
        return ps_fail(err, "expected a JOIN, not a %s", ps_message_name(input->message.type));
    *member = (struct ps_member){input->peer,
                                 ++c->joined_count,
                                 join->role,
                                 .heard_at_ms = c->now_ms,
                                 .wants_last = join->wants_final_pull,
                                 .retired_at_ms = NAN,
                                 .rests_until_ms = NAN,
                                 .lease = PS_LEASE_NONE,
                                 .noun_size = strlen(nouns[join->role]) + 1,
                                 .output = {NAN},
                                 .pinged_at_ms = c->now_ms};
    char name[80];
    ps_text_scrub(name, sizeof name, join->name);
    snprintf(member->name, sizeof member->name, "%s %s", nouns[member->role], name);
    ps_text_scrub(member->detail.text, sizeof c->position.fingerprint, input->message.body);
    if (member->role == PS_ROLE_EVALUATOR && c->job->scored_count == 0)
        return ps_fail(err, "the job has no --valid data to score");
    if (member->role >= PS_ROLE_SERVER && locate_server(member, input->address, err) < 0)
        return -1;
    return ps_grow(&c->members, &c->member_capacity, (size_t)input->peer + 1,
                   sizeof(struct ps_member *), err);
}

static void welcome(struct ps_coordinator *c, struct ps_member *member)
{
    if (member->role >= PS_ROLE_SERVER || member->is_placed)
        return;
    /* A second side-car stands by until the first is gone. */
    if (member->role == PS_ROLE_EVALUATOR && c->side_car)
        return;
    if (member->role == PS_ROLE_EVALUATOR)
        c->side_car = member;
    member->is_placed = true;
    ps_port_send(&c->host.port, member->peer,
                 (struct ps_message){PS_MSG_WELCOME, .generation = c->cluster.generation,
                                     .body = ps_buffer_span(&c->welcome)});
}

void ps_membership_welcome_all(struct ps_coordinator *c)
{
    for (size_t i = 0; i < c->member_capacity; i++)
        if (c->members[i])
            welcome(c, c->members[i]);
}

/* A server at another's address shows that the other is gone, before its silence does. */
static void lose_predecessor(struct ps_coordinator *c, const struct ps_member *server)
{
    for (size_t i = 0; server->role >= PS_ROLE_SERVER && i < c->member_capacity; i++) {
        struct ps_member *other = c->members[i];
        if (other && other->role == server->role &&
            strcmp(other->detail.text, server->detail.text) == 0) {
            ps_port_close(&c->host.port, other->peer);
            ps_membership_lose(c, other, PS_VANISHED, "another server has joined with its address");
        }
    }
}

/* Only in a job that asks for bf16 does having it change a worker's arithmetic. */
static void note_precision(struct ps_coordinator *c, struct ps_member *worker, bool has_bf16)
{
    char text[256];
    size_t length = strlen(worker->detail.text);
    if (worker->role != PS_ROLE_WORKER || c->job->options.precision != PS_BF16)
        return;
    if (has_bf16) {
        snprintf(worker->detail.text + length, sizeof worker->detail.text - length, ", bf16");
    } else if (!c->has_warned_of_precision) {
        c->has_warned_of_precision = true;
        snprintf(text, sizeof text,
                 "--precision bf16 needs AVX-512 BF16 or a GPU from Ampere on, which %s lacks; it "
                 "and others like it fall back to fp32",
                 worker->name);
        ps_coordinator_report(c, (struct ps_event){PS_EVENT_WARNING, .text = text});
    }
}

void ps_membership_join(struct ps_coordinator *c, const struct ps_input *input)
{
    struct ps_error err;
    struct ps_member *member = ps_allocate(1, sizeof *member, &err);
    if (!member || describe_member(c, member, input, &err) < 0) {
        ps_port_send(&c->host.port, input->peer, ps_refusal(err.text));
        ps_port_close(&c->host.port, input->peer);
        ps_coordinator_report(
            c, (struct ps_event){PS_EVENT_FAULT, .who = input->address, .text = err.text});
        free(member);
        return;
    }
    lose_predecessor(c, member);
    note_precision(c, member, input->message.join.has_bf16);
    c->members[member->peer] = member;
    c->role_counts[member->role]++;
    ps_coordinator_report(
        c, (struct ps_event){PS_EVENT_JOIN, .who = member->name, .text = member->detail.text});
    if (c->phase == PS_TRAINING)
        welcome(c, member);
}

void ps_membership_ready(struct ps_coordinator *c, struct ps_member *member)
{
    member->is_ready = true;
    if (member->role != PS_ROLE_WORKER)
        return;
    ps_leases_offer(c, member);
    uint64_t slot_count = c->job->pace.step_batches;
    if (++c->ready_worker_count > slot_count && c->job->options.mode == PS_SYNC &&
        !c->has_warned_of_workers) {
        c->has_warned_of_workers = true;
        char text[160];
        snprintf(text, sizeof text,
                 "there are more workers than --grads-to-wait %ju, which is fixed at "
                 "the job's first start; the others stand by",
                 (uintmax_t)slot_count);
        ps_coordinator_report(c, (struct ps_event){PS_EVENT_WARNING, .text = text});
    }
}

static void forget(struct ps_coordinator *c, struct ps_member *member, enum ps_parting parting)
{
    ps_leases_withdraw(c, member, parting);
    c->ready_worker_count -= member->role == PS_ROLE_WORKER && member->is_ready;
    c->role_counts[member->role]--;
    c->members[member->peer] = NULL;
    if (c->side_car == member)
        c->side_car = NULL;
    free(member);
}

void ps_membership_dismiss(struct ps_coordinator *c, struct ps_member *member)
{
    ps_port_close(&c->host.port, member->peer);
    forget(c, member, PS_DISMISSED);
}

static void remove_member(struct ps_coordinator *c, struct ps_member *member,
                          enum ps_parting parting)
{
    bool held_slice = member->role >= PS_ROLE_SERVER && member->is_placed,
         was_side_car = c->side_car == member;
    c->unsettled_at_ms = c->now_ms;
    forget(c, member, parting);
    if (held_slice)
        ps_coordinator_regather(c);
    else if (was_side_car && c->phase == PS_TRAINING)
        ps_membership_welcome_all(c);
}

void ps_membership_lose(struct ps_coordinator *c, struct ps_member *member, enum ps_parting parting,
                        const char *why)
{
    ps_coordinator_report(c, (struct ps_event){PS_EVENT_FAULT, .who = member->name, .text = why,
                                               .is_worker_lost = member->role == PS_ROLE_WORKER});
    remove_member(c, member, parting);
}

bool ps_membership_has_lasting_worker(const struct ps_coordinator *c)
{
    for (size_t i = 0; i < c->member_capacity; i++) {
        const struct ps_member *member = c->members[i];
        if (member && member->role == PS_ROLE_WORKER && member->is_ready &&
            isnan(member->retired_at_ms))
            return true;
    }
    return false;
}

void ps_membership_retire(struct ps_coordinator *c, struct ps_member *member)
{
    if (!isnan(member->retired_at_ms))
        return;
    member->retired_at_ms = c->now_ms;
    member->retired_version = c->position.version;
    ps_coordinator_report(c, (struct ps_event){PS_EVENT_RETIRE, .who = member->name});
    /* Once the last async worker is gone, no cut can be made. */
    bool is_last = member->role == PS_ROLE_WORKER && c->job->options.mode == PS_ASYNC &&
                   !ps_membership_has_lasting_worker(c);
    if (member->is_placed && (member->role >= PS_ROLE_SERVER || is_last))
        c->wants |= PS_WANT_SAVE;
}

/* When a whole job is signalled, its roles hear of it a moment apart. A checkpoint needs the
 * servers until it is written, and in async mode the workers until its cut is made. */
static bool may_retire(const struct ps_coordinator *c, const struct ps_member *member)
{
    if (!(c->now_ms - member->retired_at_ms >= 2 * PS_TICK_MS))
        return false;
    if (c->phase != PS_TRAINING || !member->is_placed)
        return true;
    if (ps_steps_have_stalled(c, member->retired_at_ms) && !c->is_saving)
        return true;
    if (member->role >= PS_ROLE_SERVER)
        return !c->is_stopping && c->saved_version >= member->retired_version;
    bool is_cut_wanted = c->is_stopping || c->wants & PS_WANT_SAVE;
    return member->role != PS_ROLE_WORKER || c->job->options.mode == PS_SYNC || !is_cut_wanted ||
           c->position.version == c->limit;
}

static bool is_hung(const struct ps_coordinator *c, const struct ps_member *member)
{
    double batch_ms = c->now_ms - fmax(member->leased_at_ms, member->progressed_at_ms);
    return member->lease != PS_LEASE_NONE && batch_ms > c->job->options.task_timeout_ms;
}

void ps_membership_tick(struct ps_coordinator *c)
{
    for (size_t i = 0; i < c->member_capacity; i++) {
        struct ps_member *member = c->members[i];
        if (!member)
            continue;
        double limit_ms =
            member->lease == PS_LEASE_NONE ? ps_job_patience_ms(c->job) : c->job->options.lease_ms;
        if (c->now_ms - fmax(member->heard_at_ms, member->leased_at_ms) > limit_ms) {
            char why[64];
            snprintf(why, sizeof why, "it has been silent for %g s", limit_ms / 1e3);
            ps_port_close(&c->host.port, member->peer);
            ps_membership_lose(c, member, PS_CUT_OFF, why);
        } else if (is_hung(c, member)) {
            char why[96];
            snprintf(why, sizeof why, PS_HUNG_FORMAT, c->job->options.task_timeout_ms / 1e3);
            ps_port_close(&c->host.port, member->peer);
            ps_membership_lose(c, member, PS_HUNG, why);
        } else if (may_retire(c, member)) {
            ps_port_close(&c->host.port, member->peer);
            remove_member(c, member, PS_DISMISSED);
        } else if (c->now_ms >= member->rests_until_ms) {
            member->rests_until_ms = NAN;
            ps_leases_offer(c, member);
        } else if (member->is_starving && c->now_ms > member->starves_until_ms) {
            ps_leases_note_starving(c, member, false);
        }
    }
}

bool ps_membership_make_last_call(struct ps_coordinator *c)
{
    bool is_awaited = false;
    for (size_t i = 0; i < c->member_capacity; i++) {
        struct ps_member *member = c->members[i];
        if (!member || !member->wants_last)
            continue;
        if (member->is_ready && !member->is_called)
            ps_port_send(
                &c->host.port, member->peer,
                (struct ps_message){PS_MSG_FINAL_PULL, .final_pull.version = c->position.version});
        member->is_called = member->is_ready;
        is_awaited = true;
    }
    c->last_call_at_ms = fmin(c->last_call_at_ms, c->now_ms);
    return !is_awaited || c->now_ms - c->last_call_at_ms > fmin(c->wait_ms, LAST_CALL_MS);
}

static void ask(struct ps_coordinator *c, struct ps_member *server, struct ps_message message)
{
    server->owes_answer = true;
    c->answers_owed++;
    ps_port_send(&c->host.port, server->peer, message);
}

void ps_membership_ask_servers(struct ps_coordinator *c, struct ps_message message)
{
    for (size_t i = 0; i < c->cluster.server_count; i++)
        ask(c, c->servers[i], message);
}

void ps_membership_tell_servers(struct ps_coordinator *c, struct ps_message message)
{
    for (size_t i = 0; i < c->cluster.server_count; i++)
        ps_port_send(&c->host.port, c->servers[i]->peer, message);
}

/* Servers beyond the count stand by. */
static void pick_servers(struct ps_coordinator *c, size_t count)
{
    for (size_t i = 0, next = 1; i < c->member_capacity; i++) {
        struct ps_member *member = c->members[i];
        if (member && member->role == PS_ROLE_FIRST_SERVER)
            c->servers[0] = member;
        else if (member && member->role == PS_ROLE_SERVER && next < count)
            c->servers[next++] = member;
    }
    c->cluster = (struct ps_cluster){c->cluster.generation + 1, count, c->addresses};
    c->welcome.size = 0;
    ps_put_u32(&c->welcome, count);
    for (size_t i = 0; i < count; i++) {
        c->addresses[i] = c->servers[i]->detail;
        ps_put_text(&c->welcome, c->addresses[i].text);
    }
    ps_put_bytes(&c->welcome, c->job_bytes.data, c->job_bytes.size);
}

bool ps_membership_assign(struct ps_coordinator *c)
{
    size_t count = c->job->options.servers;
    bool is_first_generation = c->cluster.server_count == 0;
    if (c->role_counts[PS_ROLE_FIRST_SERVER] == 0 || c->role_counts[PS_ROLE_SERVER] + 1 < count ||
        (is_first_generation && c->job->options.evaluator &&
         c->role_counts[PS_ROLE_EVALUATOR] == 0))
        return false;
    pick_servers(c, count);
    struct ps_ending failure = {PS_ROLE_FAILED};
    if (ps_buffer_check(&c->welcome, &failure.error) < 0) {
        ps_coordinator_end(c, failure);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        c->servers[i]->is_placed = true;
        ask(c, c->servers[i],
            (struct ps_message){PS_MSG_ASSIGN, .generation = c->cluster.generation,
                                .assign = {.server = i, .server_count = count},
                                .body = ps_buffer_span(&c->job_bytes)});
    }
    return true;
}
