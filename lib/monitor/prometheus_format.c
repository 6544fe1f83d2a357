#include "monitor/prometheus_format.h"

#include "base/text.h"
#include "monitor/json_access.h"

/* With a label, the key holds an object, and each of its numbers is a sample. */
struct family {
    const char *name, *key, *help, *label;
};

static const struct family job_metrics[] = {
    {"version", "version", "The global step."},
    {"final_version", "versions", "The global step at which this start ends."},
    {"epoch", "epoch", "The current epoch."},
    {"records_trained", "records_trained", "Records that the current weights were trained on."},
    {"records_skipped", "records_skipped", "Records left out under --skip-limit."},
    {"records_per_second", "records_per_second", "Recent training throughput."},
    {"remaining_seconds", "seconds_left", "The time left at the recent throughput."},
    {"loss", "loss_average", "A moving average of the training loss."},
    {"learning_rate", "lr", "The learning rate of the last update."},
    {"checkpoint_version", "checkpoint", "The global step of the newest checkpoint."},
    {"faults_total", "faults", "Lost roles and failed tasks."},
    {"expected_workers", "workers_expected", "The job's --workers."},
    {"expected_servers", "servers_expected", "The job's --servers."},
    {"status_timestamp_seconds", "time", "When this status was taken."},
    {"time_ratio", "shares", "Recent fractions of time, by what the job waited for.", "occupation"},
    {0},
};

static const struct family worker_metrics[] = {
    {"worker_records_total", "records", "Records that a worker has trained on since it joined."},
    {"worker_records_per_second", "records_per_second", "A worker's recent throughput."},
    {"worker_staleness_versions", "staleness", "The mean staleness of its recent gradients."},
    {"worker_silence_seconds", "seconds_silent", "Time since a worker's last message."},
    {"worker_time_ratio", "shares", "Recent fractions of a worker's time.", "occupation"},
    {0},
};

static const struct family server_metrics[] = {
    {"server_state_bytes", "bytes", "One copy of a server's weights, rows and optimizer state."},
    {"server_rows", "rows", "A server's rows, over all embedding tables."},
    {"server_received_bytes_total", "bytes_received", "Payload that a server has received."},
    {"server_sent_bytes_total", "bytes_sent", "Payload that a server has sent."},
    {"server_silence_seconds", "seconds_silent", "Time since a server's last message."},
    {0},
};

struct label {
    const char *name, *value;
};

static const struct label none = {0};

static void put_help(FILE *out, const char *name, const char *help)
{
    fprintf(out, "# HELP pskit_%s %s\n# TYPE pskit_%s %s\n", name, help, name,
            ps_text_ends_with(name, "_total") ? "counter" : "gauge");
}

static void put_label(FILE *out, char before, struct label label)
{
    fprintf(out, "%c%s=\"", before, label.name);
    for (const char *at = label.value; *at; at++) {
        if (strchr("\\\"\n", *at))
            fputc('\\', out);
        fputc(*at == '\n' ? 'n' : *at, out);
    }
    fputc('"', out);
}

/* Either label may lack a name. What is not known has no sample. */
static void put_sample(FILE *out, const char *name, struct label first, struct label second,
                       double value)
{
    if (isnan(value))
        return;
    fprintf(out, "pskit_%s", name);
    if (first.name)
        put_label(out, '{', first);
    if (second.name)
        put_label(out, first.name ? ',' : '{', second);
    fprintf(out, "%s %.15g\n", first.name || second.name ? "}" : "", value);
}

static void put_samples(FILE *out, const struct family *f, json_t *object, struct label owner)
{
    const char *key;
    json_t *value, *parts = json_object_get(object, f->key);
    put_sample(out, f->name, owner, none, ps_json_get_f64(object, f->key));
    json_object_foreach(f->label ? parts : NULL, key, value)
    {
        put_sample(out, f->name, owner, (struct label){f->label, key}, ps_json_get_f64(parts, key));
    }
}

/* Two containers may have the same host name and process id, and a series must not appear twice. */
static void make_names_unique(json_t *processes)
{
    json_t *seen = json_object();
    for (size_t i = 0; i < json_array_size(processes); i++) {
        json_t *process = json_array_get(processes, i);
        const char *name = ps_json_get_text(process, "name");
        uint64_t count = ps_json_get_u64(seen, name) + 1;
        json_object_set_new(seen, name, json_integer((json_int_t)count));
        if (count > 1)
            json_object_set_new(process, "name", json_sprintf("%s#%ju", name, (uintmax_t)count));
    }
    json_decref(seen);
}

static void put_processes(FILE *out, const struct family *families, const char *noun,
                          json_t *processes)
{
    make_names_unique(processes);
    for (const struct family *f = families; f->name; f++) {
        put_help(out, f->name, f->help);
        for (size_t i = 0; i < json_array_size(processes); i++) {
            json_t *process = json_array_get(processes, i);
            put_samples(out, f, process, (struct label){noun, ps_json_get_text(process, "name")});
        }
    }
}

static void put_evaluations(FILE *out, json_t *status)
{
    json_t *const scores[] = {json_object_get(status, "valid"),
                              json_object_get(status, "side_car_valid")};
    static const struct label evaluators[] = {{"who", "workers"}, {"who", "side-car"}};
    const char *key;
    json_t *value;
    put_help(out, "scored_version", "The global step that was last evaluated.");
    for (size_t i = 0; i < PS_COUNT_OF(scores); i++)
        put_sample(out, "scored_version", evaluators[i], none,
                   ps_json_get_f64(scores[i], "version"));
    put_help(out, "score", "The metrics of the last evaluation.");
    for (size_t i = 0; i < PS_COUNT_OF(scores); i++) {
        json_object_foreach(scores[i], key, value)
        {
            if (ps_key_is_metric(key))
                put_sample(out, "score", evaluators[i], (struct label){"metric", key},
                           ps_json_get_f64(scores[i], key));
        }
    }
}

void ps_prometheus_write(FILE *out, json_t *status)
{
    static const char *const states[] = {"gathering", "restoring", "waiting",
                                         "training",  "finishing", "stopping"};
    json_t *workers = json_object_get(status, "workers");
    json_t *servers = json_object_get(status, "servers");
    put_help(out, "job_info", "The job's model and run folder.");
    put_sample(out, "job_info", (struct label){"model", ps_json_get_text(status, "model")},
               (struct label){"dir", ps_json_get_text(status, "dir")}, 1);
    put_help(out, "state", "1 for the state that the job is in.");
    for (size_t i = 0; i < PS_COUNT_OF(states); i++)
        put_sample(out, "state", (struct label){"state", states[i]}, none,
                   ps_json_has(status, "state", states[i]));
    for (const struct family *f = job_metrics; f->name; f++) {
        put_help(out, f->name, f->help);
        put_samples(out, f, status, none);
    }
    put_evaluations(out, status);
    put_help(out, "workers", "Workers that are connected.");
    put_sample(out, "workers", none, none, (double)json_array_size(workers));
    put_help(out, "servers", "Servers that are connected.");
    put_sample(out, "servers", none, none, (double)json_array_size(servers));
    put_processes(out, worker_metrics, "worker", workers);
    put_processes(out, server_metrics, "server", servers);
}
