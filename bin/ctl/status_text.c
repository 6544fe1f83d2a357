/* Prints the status object of ps-ctl status as text for people. */
#include "commands.h"

#include "base/text.h"
#include "monitor/human_numbers.h"
#include "monitor/json_access.h"
#include "monitor/status_file.h"

enum { BAR_WIDTH = 20, NAME_WIDTH_MAX = 40, FIXED_LINE_COUNT = 16, QUIET_SECONDS = 5 };

/* The first phases are always shown, and the others only if they take time. */
enum { MAIN_PHASE_COUNT = 3 };
static const char *const phases[] = {"input", "compute", "wire", "scoring", "saving", "waiting"};

static struct ps_human_text number_in(const json_t *object, const char *key)
{
    return ps_human_number(ps_json_get_f64(object, key));
}

static struct ps_human_text size_in(const json_t *object, const char *key)
{
    return ps_human_size(ps_json_get_f64(object, key));
}

static void print_job(json_t *s)
{
    const char *model = ps_json_get_text(s, "model");
    cli_print("job         %s, %s, in %s\n", *model ? model : "no model",
              ps_json_get_text(s, "mode"), ps_json_get_text(s, "dir"));
    cli_print("state       %s", ps_json_get_text(s, "state"));
    if (ps_status_has_ended(s) || ps_json_has(s, "state", "silent"))
        printf(" since %s", ps_human_date(ps_json_get_f64(s, "time")).text);
    else if (ps_json_has(s, "state", "waiting"))
        printf(" for a worker");
    else
        printf(
            "; %zu of %s workers and %zu of %s servers are here",
            json_array_size(json_object_get(s, "workers")), number_in(s, "workers_expected").text,
            json_array_size(json_object_get(s, "servers")), number_in(s, "servers_expected").text);
    cli_print("%s%s\n", *ps_json_get_text(s, "text") ? ": " : "", ps_json_get_text(s, "text"));
}

static void print_progress(json_t *s)
{
    double share = ps_json_get_f64(s, "version") / ps_json_get_f64(s, "versions");
    printf("progress    ");
    if (share >= 0 && share <= 1) {
        int filled = (int)(share * BAR_WIDTH);
        printf("[%.*s%*s] %d%%, step %s of %s, epoch %s of %s\n", filled, "####################",
               BAR_WIDTH - filled, "", (int)(100 * share), number_in(s, "version").text,
               number_in(s, "versions").text, number_in(s, "epoch").text,
               number_in(s, "epochs").text);
    } else {
        printf("step %s\n", number_in(s, "version").text);
    }
    printf("rate        %s records/s", number_in(s, "records_per_second").text);
    if (ps_json_get_f64(s, "seconds_left") >= 0)
        printf(", %s left", ps_human_duration(ps_json_get_f64(s, "seconds_left")).text);
    printf("; %s records trained\n", number_in(s, "records_trained").text);
    printf("loss        %s, at a learning rate of %s\n", number_in(s, "loss_average").text,
           number_in(s, "lr").text);
}

static void print_score(const char *title, json_t *score)
{
    const char *key, *separator = ": ";
    json_t *value;
    if (!json_is_object(score))
        return;
    printf("%-11s step %s", title, number_in(score, "version").text);
    json_object_foreach(score, key, value)
    {
        if (!ps_key_is_metric(key))
            continue;
        cli_print("%s%s %s", separator, key,
                  ps_human_metric(key, ps_json_get_f64(score, key)).text);
        separator = ", ";
    }
    printf("\n");
}

static void print_bottleneck(json_t *s)
{
    const json_t *shares = json_object_get(s, "shares");
    if (!*ps_json_get_text(s, "bottleneck"))
        return;
    cli_print("held by     %s", ps_json_get_text(s, "bottleneck"));
    for (size_t i = 0; i < PS_COUNT_OF(phases); i++) {
        double share = ps_json_get_f64(shares, phases[i]);
        if (i < MAIN_PHASE_COUNT || share >= 0.005)
            printf("%s%s %s", i == 0 ? " (" : ", ", phases[i], ps_human_percent(share, 0).text);
    }
    printf(")\n");
}

static void print_name(const json_t *member, int width)
{
    char name[NAME_WIDTH_MAX + 1];
    ps_text_sanitize(name, sizeof name, ps_text_span(ps_json_get_text(member, "name")));
    printf("%-*s  ", width, name);
    ps_text_sanitize(name, sizeof name, ps_text_span(ps_json_get_text(member, "state")));
    printf("%-8s", ps_json_get_f64(member, "seconds_silent") > QUIET_SECONDS ? "silent" : name);
}

static void print_worker(const json_t *worker)
{
    printf(" %9s %9s", number_in(worker, "records_per_second").text,
           number_in(worker, "staleness").text);
    const json_t *shares = json_object_get(worker, "shares");
    for (size_t i = 0; i < MAIN_PHASE_COUNT; i++)
        printf(" %7s", ps_human_percent(ps_json_get_f64(shares, phases[i]), 0).text);
    printf(" %7s", ps_human_percent(ps_json_get_f64(shares, "waiting"), 0).text);
}

static void print_server(const json_t *server)
{
    printf(" %6s %10s %11s %10s %10s", number_in(server, "number").text,
           size_in(server, "bytes").text, number_in(server, "rows").text,
           size_in(server, "bytes_received_per_second").text,
           size_in(server, "bytes_sent_per_second").text);
}

struct table {
    const char *key, *noun, *heads;
    void (*print)(const json_t *member);
};

static void print_table(const struct table *table, const json_t *members, int width,
                        size_t count_max)
{
    size_t count = json_array_size(members);
    if (count > 0)
        printf("\n%-*s  state%s\n", width, table->noun, table->heads);
    for (size_t i = 0; i < PS_MIN(count, count_max); i++) {
        print_name(json_array_get(members, i), width);
        if (table->print)
            table->print(json_array_get(members, i));
        printf("\n");
    }
    if (count > count_max)
        printf("and %zu more\n", count - count_max);
}

static void print_members(json_t *s, size_t line_count)
{
    static const struct table tables[] = {
        {"workers", "worker", "    records/s staleness   input compute    wire waiting",
         print_worker},
        {"servers", "server", "    number      holds        rows       in/s      out/s",
         print_server},
        {"side_cars", "side-car", ""},
    };
    size_t width = strlen("side-car"), total = 0;
    for (size_t t = 0; t < PS_COUNT_OF(tables); t++) {
        const json_t *members = json_object_get(s, tables[t].key);
        for (size_t i = 0; i < json_array_size(members); i++, total++)
            width = PS_MAX(width, strlen(ps_json_get_text(json_array_get(members, i), "name")));
    }
    size_t room = PS_MAX(line_count, FIXED_LINE_COUNT + 2) - FIXED_LINE_COUNT;
    for (size_t t = 0; t < PS_COUNT_OF(tables); t++) {
        const json_t *members = json_object_get(s, tables[t].key);
        size_t share = room * json_array_size(members) / PS_MAX(total, 1);
        print_table(&tables[t], members, (int)PS_MIN(width, NAME_WIDTH_MAX),
                    line_count ? PS_MAX(share, 1) : SIZE_MAX);
    }
}

void ctl_print_status(json_t *s, size_t line_count)
{
    print_job(s);
    print_progress(s);
    print_score("valid", json_object_get(s, "valid"));
    print_score("side-car", json_object_get(s, "side_car_valid"));
    if (ps_json_get_u64(s, "checkpoint") > 0)
        printf("checkpoint  step %s\n", number_in(s, "checkpoint").text);
    if (ps_json_get_u64(s, "faults") > 0)
        printf("faults      %s since server 0 started; see events.jsonl\n",
               number_in(s, "faults").text);
    print_bottleneck(s);
    print_members(s, line_count);
}
