#include "runtime/server/status_json.h"

#include "coordinator/status.h"
#include "monitor/status_file.h"
#include "os/clock.h"

#include <math.h>

static json_t *rounded(double number, double scale)
{
    return ps_json_float(round(number * scale) / scale);
}

static json_t *count_or_null(uint64_t count)
{
    return count ? ps_json_count(count) : json_null();
}

static json_t *shares_of(const double *shares)
{
    json_t *object = isnan(shares[0]) ? json_null() : json_object();
    for (enum ps_activity each = 0; each < PS_ACTIVITY_COUNT; each++)
        json_object_set_new(object, ps_activity_name(each), rounded(shares[each], 1e3));
    return object;
}

static json_t *worker_of(const struct ps_member_status *m)
{
    return json_pack("{s:o, s:s, s:o, s:o, s:o, s:o, s:o, s:o}", "name", ps_json_text(m->name),
                     "state", m->state, "seconds_silent", rounded(m->silent_seconds, 10),
                     "arithmetic", ps_json_text(m->detail), "records",
                     ps_json_count(m->record_count), "records_per_second",
                     rounded(m->records_per_second, 10), "staleness", rounded(m->staleness, 100),
                     "shares", shares_of(m->shares));
}

static json_t *server_of(const struct ps_member_status *m)
{
    return json_pack("{s:o, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "name",
                     ps_json_text(m->name), "state", m->state, "seconds_silent",
                     rounded(m->silent_seconds, 10), "number",
                     m->number < 0 ? json_null() : json_integer(m->number), "address",
                     *m->detail ? ps_json_text(m->detail) : json_null(), "bytes",
                     ps_json_count(m->server_stats[PS_SERVER_STAT_SIZE]), "rows",
                     ps_json_count(m->server_stats[PS_SERVER_STAT_ROWS]), "bytes_received",
                     ps_json_count(m->server_stats[PS_SERVER_STAT_RECEIVED]), "bytes_sent",
                     ps_json_count(m->server_stats[PS_SERVER_STAT_SENT]),
                     "bytes_received_per_second", rounded(m->received_per_second, 1),
                     "bytes_sent_per_second", rounded(m->sent_per_second, 1));
}

static void add_members(json_t *status, const struct ps_coordinator *coordinator)
{
    json_t *workers = json_array(), *servers = json_array(), *sidecars = json_array();
    struct ps_member_status m;
    for (size_t position = 0; ps_coordinator_next_member(coordinator, &position, &m);) {
        if (m.role == PS_ROLE_WORKER)
            json_array_append_new(workers, worker_of(&m));
        else if (m.role == PS_ROLE_EVALUATOR)
            json_array_append_new(
                sidecars, json_pack("{s:o, s:s, s:o}", "name", ps_json_text(m.name), "state",
                                    m.state, "seconds_silent", rounded(m.silent_seconds, 10)));
        else
            json_array_insert_new(servers, m.number == 0 ? 0 : json_array_size(servers),
                                  server_of(&m));
    }
    json_object_set_new(status, "workers", workers);
    json_object_set_new(status, "servers", servers);
    json_object_set_new(status, "side_cars", sidecars);
}

static json_t *describe_job(const struct ps_setup *setup, const struct ps_job_summary *summary)
{
    const struct ps_job *job = &setup->job;
    uint64_t length = ps_setup_step_count(setup), version = summary->position.version;
    return json_pack(
        "{s:o, s:o, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "dir", ps_json_text(setup->run),
        "model", ps_json_text(job->model_name), "mode",
        job->options.mode == PS_SYNC ? "sync" : "async", "versions", count_or_null(length), "epoch",
        ps_json_count(ps_divide_up(version, job->step_plan.epoch_versions)), "epochs",
        count_or_null(ps_divide_up(length, job->step_plan.epoch_versions)), "lr",
        ps_json_float(ps_training_state_rate(&summary->position, job, version ? version - 1 : 0)),
        "checkpoint", count_or_null(summary->saved_version), "workers_expected",
        ps_json_count(job->options.workers), "servers_expected",
        ps_json_count(job->options.servers));
}

json_t *ps_json_status(const struct ps_coordinator *coordinator, const struct ps_setup *setup,
                       const struct ps_job_summary *summary, const struct ps_outcome *ending)
{
    struct ps_job_status now = ps_coordinator_status(coordinator, ps_setup_step_count(setup));
    struct ps_job_summary without_metrics = *summary;
    without_metrics.has_validation = false;
    json_t *status = json_pack("{s:i, s:o, s:s}", "format", PS_STATUS_FORMAT, "time",
                               rounded(ps_clock_wall_ms() / 1e3, 1e3), "state",
                               ending ? ps_json_outcome(ending, summary) : now.state);
    if (ending && ending->kind == PS_ROLE_FAILED)
        json_object_set_new(status, "text", ps_json_text(ending->error.text));
    json_object_update_new(status, ps_json_summary(&without_metrics));
    json_object_update_new(status, describe_job(setup, summary));
    if (!ending)
        json_object_set_new(status, "records_per_second", rounded(now.records_per_second, 10));
    json_object_set_new(status, "seconds_left", rounded(now.seconds_left, 1));
    json_object_set_new(status, "bottleneck",
                        now.bottleneck == PS_ACTIVITY_WAITING
                            ? json_null()
                            : json_string(ps_activity_name(now.bottleneck)));
    json_object_set_new(status, "shares", shares_of(now.shares));
    add_members(status, coordinator);
    return status;
}
