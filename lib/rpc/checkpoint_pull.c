#include "rpc/checkpoint_pull.h"

#include "os/clock.h"

#include <poll.h>

enum { REDIAL_MS = 200, SAVING_MS = 20, READING_MS = 1 };

struct pull {
    struct ps_blocking_client client;
    const struct ps_log *log;
    double wait_ms, deadline_ms;
    uint64_t size;
    bool has_said_why;
};

/* err holds the reason for it. */
static int pause_for(struct pull *p, int pause_ms, struct ps_error *err)
{
    if (ps_clock_ms() >= p->deadline_ms)
        return ps_fail_timeout(err, p->wait_ms, "%s", err->text);
    if (pause_ms == REDIAL_MS && p->log && !p->has_said_why) {
        ps_log_printf(p->log, PS_LOG_NOTE, "%s: %s; waiting", p->client.config.address, err->text);
        p->has_said_why = true;
    }
    poll(NULL, 0, pause_ms);
    return 0;
}

static int await_bytes(struct pull *p, struct ps_span *bytes, struct ps_error *err)
{
    struct ps_message request = {PS_MSG_FETCH_CHECKPOINT, .fetch_checkpoint.offset = p->size};
    p->deadline_ms = ps_clock_ms() + p->wait_ms;
    for (int pause_ms = REDIAL_MS;; pause_ms = REDIAL_MS) {
        struct ps_input reply;
        if (ps_blocking_client_ask(&p->client, request, &reply, err) < 0) {
            /* Another connection would begin another checkpoint. */
            if (p->size > 0)
                return ps_fail_prefix(err, "it broke off after %ju bytes", (uintmax_t)p->size);
            if (err->kind != PS_ERROR_PASSING || *p->client.config.is_cancelled)
                return -1;
        } else if (reply.message.type != PS_MSG_NOT_YET) {
            return ps_reply_get_data(&reply, bytes, err);
        } else if (reply.message.not_yet.delay == PS_DELAY_UNTRAINED) {
            ps_error_set(err, PS_ERROR_FAILED, "the job has not taken its first step");
        } else {
            ps_error_set(err, PS_ERROR_FAILED, "the job has not saved its present version");
            pause_ms = reply.message.not_yet.delay == PS_DELAY_SAVING ? SAVING_MS : READING_MS;
        }
        if (pause_for(p, pause_ms, err) < 0)
            return -1;
    }
}

static int copy(struct pull *p, const struct ps_file *out, struct ps_error *err)
{
    for (struct ps_span bytes;; p->size += bytes.size) {
        if (await_bytes(p, &bytes, err) < 0)
            return ps_fail_prefix(err, "pulling from %s", p->client.config.address);
        if (bytes.size == 0)
            return 0;
        if (ps_file_write(out, bytes.data, bytes.size, err) < 0)
            return -1;
    }
}

int ps_checkpoint_pull(const struct ps_file *out, struct ps_blocking_client_config config,
                       double wait_ms, const struct ps_log *log, struct ps_error *err)
{
    struct pull p = {.log = log, .wait_ms = wait_ms};
    int result = ps_blocking_client_open(&p.client, config, err) < 0 ? -1 : copy(&p, out, err);
    ps_blocking_client_close(&p.client);
    return result;
}
