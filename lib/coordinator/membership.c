#include "coordinator/state.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { FINAL_PULL_TIMEOUT_MS = 120000 };

/* A server that listens on every interface is found where its connection came from. If that is
 * our own machine, the host stays empty, which stands for wherever a worker finds server 0. */
static int locate_server(struct ps_cluster_member *server, const char *source, struct ps_error *err)
{
    struct ps_address_parts own, seen;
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

static int describe_member(struct ps_coordinator *c, struct ps_cluster_member *member,
                           const struct ps_input *input, struct ps_error *err)
{
    static const char *const nouns[PS_ROLE_COUNT] = {"worker", "side-car", "server", "server 0"};
    struct ps_membership *m = &c->membership;
    const struct ps_msg_join *join = &input->message.join;
    if (input->message.type != PS_MSG_JOIN)
        return ps_fail(err, "expected a JOIN, not a %s", ps_message_name(input->message.type));
    if (join->role == PS_ROLE_EVALUATOR && c->job->eval_record_count == 0)
        return ps_fail(err, "the job has no --valid data to evaluate");
    *member = (struct ps_cluster_member){
        .peer = input->peer,
        .id = ++m->last_id,
        .role = join->role,
        .noun_size = strlen(nouns[join->role]) + 1,
        .wants_final_pull = join->wants_final_pull,
        .retired_at_ms = NAN,
        .work = {.lease.heard_at_ms = c->now_ms, .backoff_until_ms = NAN},
        .stats = {.throughput.at_ms = NAN, .pinged_at_ms = c->now_ms}};
    char name[80];
    ps_text_sanitize(name, sizeof name, join->name);
    snprintf(member->name, sizeof member->name, "%s %s", nouns[member->role], name);
    if (member->role != PS_ROLE_CHIEF)
        ps_text_sanitize(member->detail.text, sizeof c->position.fingerprint, input->message.body);
    if (member->role == PS_ROLE_SERVER && locate_server(member, input->address, err) < 0)
        return -1;
    return ps_grow(&m->members, &m->capacity, (size_t)input->peer + 1, sizeof(void *), err);
}

static void welcome(struct ps_coordinator *c, struct ps_cluster_member *member)
{
    struct ps_membership *m = &c->membership;
    if (ps_role_is_server(member->role) || member->is_admitted)
        return;
    if (member->role == PS_ROLE_EVALUATOR) {
        if (m->sidecar)
            return;
        m->sidecar = member;
    }
    member->is_admitted = true;
    struct ps_message message = {PS_MSG_WELCOME, m->cluster.generation,
                                 .body = ps_buffer_span(&m->welcome)};
    ps_transport_send(&c->callbacks.transport, member->peer, message);
}

void ps_membership_welcome_all(struct ps_coordinator *c)
{
    for (size_t i = 0; i < c->membership.capacity; i++)
        if (c->membership.members[i])
            welcome(c, c->membership.members[i]);
}

/* A server at another's address shows that the other is gone, before its heartbeat timeout does. */
static void lose_predecessor(struct ps_coordinator *c, const struct ps_cluster_member *server)
{
    for (size_t i = 0; i < c->membership.capacity; i++) {
        struct ps_cluster_member *other = c->membership.members[i];
        if (other && other->role == server->role &&
            strcmp(other->detail.text, server->detail.text) == 0) {
            ps_transport_close(&c->callbacks.transport, other->peer);
            ps_membership_lose(c, other, PS_DEPARTURE_DIED,
                               "another server has joined with its address");
        }
    }
}

/* In a job that asks for bf16, having it changes a worker's arithmetic, and so its fingerprint. */
static void note_bf16(struct ps_coordinator *c, struct ps_cluster_member *worker, bool has_bf16)
{
    size_t length = strlen(worker->detail.text);
    if (has_bf16) {
        snprintf(worker->detail.text + length, sizeof worker->detail.text - length, ", bf16");
    } else if (!c->membership.has_warned_of_precision) {
        c->membership.has_warned_of_precision = true;
        ps_coordinator_warn(c,
                            "--precision bf16 needs AVX-512 BF16 or a GPU from Ampere on, which %s "
                            "lacks; it and others like it fall back to fp32",
                            worker->name);
    }
}

void ps_membership_join(struct ps_coordinator *c, const struct ps_input *input)
{
    struct ps_error err;
    struct ps_cluster_member *member = ps_allocate(1, sizeof *member, &err);
    if (!member || describe_member(c, member, input, &err) < 0) {
        ps_transport_send(&c->callbacks.transport, input->peer, ps_refusal(err.text));
        ps_transport_close(&c->callbacks.transport, input->peer);
        ps_coordinator_report(
            c, (struct ps_job_event){PS_EVENT_FAULT, .who = input->address, .text = err.text});
        free(member);
        return;
    }
    if (ps_role_is_server(member->role))
        lose_predecessor(c, member);
    if (member->role == PS_ROLE_WORKER && c->job->options.precision == PS_BF16)
        note_bf16(c, member, input->message.join.has_bf16);
    c->membership.members[member->peer] = member;
    c->membership.role_counts[member->role]++;
    ps_coordinator_report(
        c, (struct ps_job_event){PS_EVENT_JOIN, .who = member->name, .text = member->detail.text});
    if (c->phase == PS_COORDINATOR_TRAINING)
        welcome(c, member);
}

void ps_membership_ready(struct ps_coordinator *c, struct ps_cluster_member *member)
{
    struct ps_membership *m = &c->membership;
    member->is_ready = true;
    if (member->role != PS_ROLE_WORKER)
        return;
    ps_leases_add_idle(c, member);
    m->ready_worker_count++;
    uint64_t batch_count = c->job->step_plan.step_batches;
    if (m->ready_worker_count > batch_count && c->job->options.mode == PS_SYNC &&
        !m->has_warned_of_workers) {
        m->has_warned_of_workers = true;
        ps_coordinator_warn(c,
                            "there are more workers than --grads-to-wait %ju, which is fixed at "
                            "the job's first start; the others stand by",
                            (uintmax_t)batch_count);
    }
}

static void forget(struct ps_coordinator *c, struct ps_cluster_member *member,
                   enum ps_departure departure)
{
    struct ps_membership *m = &c->membership;
    ps_leases_withdraw(c, member, departure);
    if (member->role == PS_ROLE_WORKER && member->is_ready)
        m->ready_worker_count--;
    m->role_counts[member->role]--;
    m->members[member->peer] = NULL;
    if (m->sidecar == member)
        m->sidecar = NULL;
    free(member);
}

void ps_membership_dismiss(struct ps_coordinator *c, struct ps_cluster_member *member)
{
    ps_transport_close(&c->callbacks.transport, member->peer);
    forget(c, member, PS_DEPARTURE_DISMISSED);
}

static void remove_member(struct ps_coordinator *c, struct ps_cluster_member *member,
                          enum ps_departure departure)
{
    bool held_slice = ps_role_is_server(member->role) && member->is_admitted;
    bool was_sidecar = c->membership.sidecar == member;
    c->membership.changed_at_ms = c->now_ms;
    forget(c, member, departure);
    if (held_slice)
        ps_membership_end_generation(c);
    else if (was_sidecar && c->phase == PS_COORDINATOR_TRAINING)
        ps_membership_welcome_all(c);
}

void ps_membership_lose(struct ps_coordinator *c, struct ps_cluster_member *member,
                        enum ps_departure departure, const char *reason)
{
    ps_coordinator_report(c,
                          (struct ps_job_event){PS_EVENT_FAULT, .who = member->name, .text = reason,
                                                .is_worker_lost = member->role == PS_ROLE_WORKER});
    remove_member(c, member, departure);
}

void ps_membership_end_generation(struct ps_coordinator *c)
{
    if (c->phase == PS_COORDINATOR_ENDED)
        return;
    c->phase = PS_COORDINATOR_GATHERING;
    c->membership.answers_owed = 0;
    for (size_t i = 0; i < c->membership.capacity; i++) {
        struct ps_cluster_member *member = c->membership.members[i];
        if (member && ps_role_is_server(member->role))
            member->is_admitted = member->owes_answer = false;
        else if (member && member->is_admitted)
            ps_membership_dismiss(c, member);
    }
}

bool ps_membership_has_active_worker(const struct ps_coordinator *c)
{
    for (size_t i = 0; i < c->membership.capacity; i++) {
        const struct ps_cluster_member *member = c->membership.members[i];
        if (member && member->role == PS_ROLE_WORKER && member->is_ready &&
            isnan(member->retired_at_ms))
            return true;
    }
    return false;
}

void ps_membership_retire(struct ps_coordinator *c, struct ps_cluster_member *member)
{
    if (!isnan(member->retired_at_ms))
        return;
    member->retired_at_ms = c->now_ms;
    member->retired_version = c->position.version;
    ps_coordinator_report(c, (struct ps_job_event){PS_EVENT_RETIRE, .who = member->name});
    /* Once the last async worker is gone, no consistent snapshot can be taken. */
    bool is_last = member->role == PS_ROLE_WORKER && c->job->options.mode == PS_ASYNC &&
                   !ps_membership_has_active_worker(c);
    if (member->is_admitted && (ps_role_is_server(member->role) || is_last))
        c->snapshots.wanted |= PS_SNAPSHOT_FOR_SAVE;
}

/* When a whole job is signalled, its roles hear of it a moment apart. A checkpoint needs the
 * servers until it is written, and in async mode the workers until its snapshot is taken. */
static bool may_leave(const struct ps_coordinator *c, const struct ps_cluster_member *member)
{
    if (isnan(member->retired_at_ms) || c->now_ms - member->retired_at_ms < 2 * PS_TICK_MS)
        return false;
    if (c->phase != PS_COORDINATOR_TRAINING || !member->is_admitted)
        return true;
    if (ps_steps_have_stalled(c, member->retired_at_ms) && !c->snapshots.is_saving)
        return true;
    if (ps_role_is_server(member->role))
        return !c->shutdown.is_stopping && c->snapshots.saved_version >= member->retired_version;
    bool is_save_wanted = c->shutdown.is_stopping || c->snapshots.wanted & PS_SNAPSHOT_FOR_SAVE;
    return member->role != PS_ROLE_WORKER || c->job->options.mode == PS_SYNC || !is_save_wanted ||
           c->position.version == c->steps.limit;
}

void ps_membership_tick(struct ps_coordinator *c)
{
    const struct ps_job_options *options = &c->job->options;
    for (size_t i = 0; i < c->membership.capacity; i++) {
        struct ps_cluster_member *member = c->membership.members[i];
        if (!member)
            continue;
        const struct ps_task_lease *lease = &member->work.lease;
        double timeout_ms = lease->attempt ? options->lease_ms : ps_job_peer_timeout_ms(c->job);
        enum ps_departure departure;
        struct ps_error reason;
        if (ps_task_lease_has_expired(lease, timeout_ms, options->task_timeout_ms, c->now_ms,
                                      &departure, &reason)) {
            ps_transport_close(&c->callbacks.transport, member->peer);
            ps_membership_lose(c, member, departure, reason.text);
        } else if (may_leave(c, member)) {
            ps_transport_close(&c->callbacks.transport, member->peer);
            remove_member(c, member, PS_DEPARTURE_DISMISSED);
        } else {
            ps_leases_tick(c, member);
        }
    }
}

bool ps_membership_offer_final_pull(struct ps_coordinator *c)
{
    struct ps_membership *m = &c->membership;
    struct ps_message message = {PS_MSG_FINAL_PULL, .final_pull.version = c->position.version};
    bool is_awaited = false;
    for (size_t i = 0; i < m->capacity; i++) {
        struct ps_cluster_member *member = m->members[i];
        if (!member || !member->wants_final_pull)
            continue;
        if (member->is_ready && !member->was_sent_final_pull)
            ps_transport_send(&c->callbacks.transport, member->peer, message);
        member->was_sent_final_pull = member->is_ready;
        is_awaited = true;
    }
    m->final_pull_at_ms = fmin(m->final_pull_at_ms, c->now_ms);
    return !is_awaited || c->now_ms - m->final_pull_at_ms > fmin(c->wait_ms, FINAL_PULL_TIMEOUT_MS);
}

static void ask(struct ps_coordinator *c, struct ps_cluster_member *server,
                struct ps_message message)
{
    server->owes_answer = true;
    c->membership.answers_owed++;
    ps_transport_send(&c->callbacks.transport, server->peer, message);
}

void ps_membership_ask_servers(struct ps_coordinator *c, struct ps_message message)
{
    for (size_t i = 0; i < c->membership.cluster.server_count; i++)
        ask(c, c->membership.servers[i], message);
}

void ps_membership_tell_servers(struct ps_coordinator *c, struct ps_message message)
{
    for (size_t i = 0; i < c->membership.cluster.server_count; i++)
        ps_transport_send(&c->callbacks.transport, c->membership.servers[i]->peer, message);
}

/* Servers beyond the count stand by. */
static void pick_servers(struct ps_membership *m, size_t count)
{
    for (size_t i = 0, next = 1; i < m->capacity; i++) {
        struct ps_cluster_member *member = m->members[i];
        if (member && member->role == PS_ROLE_CHIEF)
            m->servers[0] = member;
        else if (member && member->role == PS_ROLE_SERVER && next < count)
            m->servers[next++] = member;
    }
    m->cluster = (struct ps_cluster){m->cluster.generation + 1, count, m->addresses};
    m->final_pull_at_ms = NAN;
    m->welcome.size = 0;
    ps_put_u32(&m->welcome, count);
    for (size_t i = 0; i < count; i++) {
        m->addresses[i] = m->servers[i]->detail;
        ps_put_text(&m->welcome, m->addresses[i].text);
    }
    ps_put_bytes(&m->welcome, m->job_bytes.data, m->job_bytes.size);
}

bool ps_membership_assign(struct ps_coordinator *c)
{
    struct ps_membership *m = &c->membership;
    size_t count = c->job->options.servers;
    bool is_first_generation = m->cluster.server_count == 0;
    bool lacks_sidecar = c->job->options.evaluator && m->role_counts[PS_ROLE_EVALUATOR] == 0;
    if (m->role_counts[PS_ROLE_CHIEF] == 0 || m->role_counts[PS_ROLE_SERVER] + 1 < count ||
        (is_first_generation && lacks_sidecar))
        return false;
    pick_servers(m, count);
    struct ps_error err;
    if (ps_buffer_check(&m->welcome, &err) < 0) {
        ps_shutdown_fail(c, &err);
        return false;
    }
    struct ps_message message = {PS_MSG_ASSIGN, m->cluster.generation,
                                 .body = ps_buffer_span(&m->job_bytes)};
    for (size_t i = 0; i < count; i++) {
        message.assign = (struct ps_msg_assign){.server = i, .server_count = count};
        m->servers[i]->is_admitted = true;
        m->servers[i]->server_number = i;
        ask(c, m->servers[i], message);
    }
    return true;
}
