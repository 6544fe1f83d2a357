#include "runtime/role_process.h"

#include "net/socket.h"
#include "os/atomic_file.h"
#include "os/signals.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

enum { REFUSAL_BURST = 20, REFUSAL_PERIOD_MS = 10000 };

static void relay_line(void *context, enum ps_log_level level, const char *text)
{
    const struct ps_role_process *p = context;
    if (level == PS_LOG_NOTE)
        ps_notifier_set_status(p->notifier, "%s", text);
    p->given_log->line(p->given_log->context, level, text);
}

static void relay_progress(void *context, uint64_t done, uint64_t total, double records_per_second,
                           const char *detail)
{
    const struct ps_role_process *p = context;
    char end[32] = "";
    if (total > 0)
        snprintf(end, sizeof end, " of %ju", (uintmax_t)total);
    ps_notifier_set_status(p->notifier, "step %ju%s, %.0f records/s, %s", (uintmax_t)done, end,
                           records_per_second, detail);
    p->given_log->progress(p->given_log->context, done, total, records_per_second, detail);
}

static void open_notifier(struct ps_role_process *p)
{
    struct ps_error failure;
    if (ps_notifier_open(&p->notifier, &failure) < 0)
        ps_log_printf(p->log, PS_LOG_WARNING, "%s", failure.text);
    if (!p->notifier)
        return;
    p->given_log = p->log;
    p->relay = (struct ps_log){p, relay_line, relay_progress};
    p->log = &p->relay;
    ps_notifier_watch(p->notifier, &p->tcp.tick_count);
}

void ps_role_process_name(char name[PS_ROLE_PROCESS_NAME_SIZE])
{
    char host[65] = "";
    gethostname(host, sizeof host - 1);
    snprintf(name, PS_ROLE_PROCESS_NAME_SIZE, "%s/%d", host, (int)getpid());
}

int ps_role_process_open(struct ps_role_process *p, const struct ps_shared_key *key,
                         const struct ps_log *log, const char *listen, struct ps_error *err)
{
    *p = (struct ps_role_process){.key = key,
                                  .log = log,
                                  .signals = -1,
                                  .refusal_credit = REFUSAL_BURST,
                                  .wanted_seal = key->seal};
    ps_signals_block_sigusr1();
    ps_role_process_name(p->name);
    if (ps_tcp_transport_open(&p->tcp, key, err) < 0)
        return -1;
    open_notifier(p);
    if (!listen)
        return 0;
    int listener = ps_socket_listen(listen, &p->bound, err);
    return listener < 0 ? -1 : ps_loop_listen(p->tcp.loop, listener, err);
}

int ps_role_process_begin(struct ps_role_process *p, const char *address_file, struct ps_error *err)
{
    p->signals = ps_signals_open(err);
    if (p->signals < 0 || ps_loop_watch(p->tcp.loop, p->signals, err) < 0 ||
        (address_file && ps_atomic_file_write_line(address_file, p->bound.text, err) < 0))
        return -1;
    ps_notifier_send_ready(p->notifier);
    return 0;
}

void ps_role_process_close(struct ps_role_process *p)
{
    ps_notifier_close(p->notifier);
    p->notifier = NULL;
    if (p->signals >= 0)
        close(p->signals);
    if (p->tcp.loop)
        ps_loop_shutdown(p->tcp.loop);
    ps_tcp_transport_close(&p->tcp);
}

bool ps_role_process_log_refusal(struct ps_role_process *p, const struct ps_input *input)
{
    p->refusal_credit = fmin(
        p->refusal_credit + (input->now_ms - p->refused_at_ms) / REFUSAL_PERIOD_MS, REFUSAL_BURST);
    p->refused_at_ms = input->now_ms;
    if (p->refusal_credit < 1)
        return false;
    p->refusal_credit--;
    ps_log_printf(p->log, PS_LOG_WARNING, "refused %s: %s", input->address, input->cause->text);
    return true;
}

static void check_seal(struct ps_role_process *p, const struct ps_input *input)
{
    if (input->kind != PS_INPUT_OPENED || ps_loop_seal(p->tcp.loop, input->peer) >= p->wanted_seal)
        return;
    p->wanted_seal = PS_SEAL_ENCRYPT;
    ps_log_printf(p->log, PS_LOG_WARNING,
                  "%s was not given --seal auth, so what goes there stays encrypted",
                  input->address);
}

bool ps_role_process_take(struct ps_role_process *p, enum ps_tcp_transport_event event,
                          const struct ps_input *input)
{
    if (event == PS_TCP_INPUT)
        check_seal(p, input);
    if (event == PS_TCP_REFUSED)
        ps_role_process_log_refusal(p, input);
    do
        p->stop_signal = event == PS_TCP_WOKEN ? ps_signals_next(p->signals) : 0;
    while (p->stop_signal != 0 && !ps_signal_means_stop(p->stop_signal));
    return event == PS_TCP_INPUT;
}

bool ps_role_process_next(struct ps_role_process *p, struct ps_input *input)
{
    return ps_role_process_take(p, ps_tcp_transport_next(&p->tcp, input), input);
}

struct ps_address ps_role_process_local_address(const char *bound)
{
    struct ps_address_parts parts;
    struct ps_error ignored;
    if (ps_address_split(&parts, bound, &ignored) == 0 && ps_host_is_wildcard(parts.host))
        return ps_address_join("127.0.0.1", parts.port);
    return ps_address_complete(bound, "");
}
