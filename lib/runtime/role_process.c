#include "runtime/role_process.h"

#include "net/socket.h"
#include "os/output.h"
#include "os/signals.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

enum { REFUSAL_BURST = 20, REFUSAL_PERIOD_MS = 10000 };

static void relay_line(void *context, enum ps_log_level level, const char *text)
{
    const struct ps_role_process *s = context;
    if (level == PS_LOG_NOTE)
        ps_notifier_set_status(s->notifier, "%s", text);
    s->given_log->line(s->given_log->context, level, text);
}

static void relay_progress(void *context, uint64_t done, uint64_t total, double records_per_second,
                           const char *detail)
{
    const struct ps_role_process *s = context;
    char end[32] = "";
    if (total > 0)
        snprintf(end, sizeof end, " of %ju", (uintmax_t)total);
    ps_notifier_set_status(s->notifier, "version %ju%s, %.0f records/s, %s", (uintmax_t)done, end,
                           records_per_second, detail);
    s->given_log->progress(s->given_log->context, done, total, records_per_second, detail);
}

static void open_notifier(struct ps_role_process *s)
{
    struct ps_error failure;
    if (ps_notifier_open(&s->notifier, &failure) < 0)
        ps_log_say(s->log, PS_LOG_WARNING, "%s", failure.text);
    if (!s->notifier)
        return;
    s->given_log = s->log;
    s->relay = (struct ps_log){s, relay_line, relay_progress};
    s->log = &s->relay;
    ps_notifier_watch(s->notifier, &s->wire.tick_count);
}

void ps_role_process_name(char name[PS_ROLE_PROCESS_NAME_SIZE])
{
    char host[65] = "";
    gethostname(host, sizeof host - 1);
    snprintf(name, PS_ROLE_PROCESS_NAME_SIZE, "%s/%d", host, (int)getpid());
}

int ps_role_process_open(struct ps_role_process *s, const struct ps_key *key,
                         const struct ps_log *log, const char *listen, struct ps_error *err)
{
    *s = (struct ps_role_process){
        .log = log, .signals = -1, .refusal_credit = REFUSAL_BURST, .wanted_seal = key->seal};
    ps_signals_defer_requests();
    ps_role_process_name(s->name);
    if (ps_tcp_port_open(&s->wire, key, err) < 0)
        return -1;
    open_notifier(s);
    if (!listen)
        return 0;
    int listener = ps_socket_listen(listen, &s->bound, err);
    return listener < 0 ? -1 : ps_loop_listen(s->wire.loop, listener, err);
}

int ps_role_process_begin(struct ps_role_process *s, const char *address_file, struct ps_error *err)
{
    if ((s->signals = ps_signals_open(err)) < 0 ||
        ps_loop_watch(s->wire.loop, s->signals, err) < 0 ||
        (address_file && ps_output_line(address_file, s->bound.text, err) < 0))
        return -1;
    ps_notifier_say_ready(s->notifier);
    return 0;
}

void ps_role_process_close(struct ps_role_process *s)
{
    ps_notifier_close(s->notifier);
    s->notifier = NULL;
    if (s->signals >= 0)
        close(s->signals);
    if (s->wire.loop)
        ps_loop_part(s->wire.loop);
    ps_tcp_port_close(&s->wire);
}

int ps_role_process_stop_signal(const struct ps_role_process *s)
{
    int number;
    while ((number = ps_signals_next(s->signals)) != 0 && !ps_signal_means_stop(number))
        continue;
    return number;
}

bool ps_role_process_log_refusal(struct ps_role_process *s, const struct ps_input *input)
{
    s->refusal_credit = fmin(
        s->refusal_credit + (input->now_ms - s->refused_at_ms) / REFUSAL_PERIOD_MS, REFUSAL_BURST);
    s->refused_at_ms = input->now_ms;
    if (s->refusal_credit < 1)
        return false;
    s->refusal_credit--;
    ps_log_say(s->log, PS_LOG_WARNING, "refused %s: %s", input->address, input->cause->text);
    return true;
}

void ps_role_process_note_seal(struct ps_role_process *s, const struct ps_input *input)
{
    if (ps_loop_seal(s->wire.loop, input->peer) >= s->wanted_seal)
        return;
    s->wanted_seal = PS_SEAL_ENCRYPT;
    ps_log_say(s->log, PS_LOG_WARNING,
               "%s was not given --seal auth, so what goes there stays encrypted", input->address);
}

struct ps_address ps_role_process_local_address(const char *bound)
{
    struct ps_address_parts parts;
    struct ps_error ignored;
    if (ps_address_split(&parts, bound, &ignored) == 0 && ps_host_is_wildcard(parts.host))
        return ps_address_join("127.0.0.1", parts.port);
    return ps_address_complete(bound, "");
}
