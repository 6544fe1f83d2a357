#include "rpc/checkpoint_pull.h"

#include "os/clock.h"

#include <poll.h>

/* How soon to ask again after a NOT_YET. */
static const int pauses_ms[] = {
    [PS_DELAY_UNTRAINED] = 200, [PS_DELAY_SAVING] = 20, [PS_DELAY_READING] = 1};

static int await_bytes(struct ps_blocking_client *client, struct ps_request_retry retry,
                       uint64_t offset, struct ps_span *bytes, struct ps_error *err)
{
    struct ps_message request = {PS_MSG_FETCH_CHECKPOINT, .fetch_checkpoint.offset = offset};
    retry.deadline_ms = ps_clock_ms() + retry.wait_ms;
    for (struct ps_input reply;; poll(NULL, 0, pauses_ms[reply.message.not_yet.delay])) {
        /* Only the first piece is retried: another connection would begin another checkpoint. */
        if (offset > 0 && ps_blocking_client_ask(client, request, &reply, err) < 0)
            return ps_fail_prefix(err, "it broke off after %ju bytes", (uintmax_t)offset);
        if (offset == 0 && ps_blocking_client_ask_retrying(client, request, retry, &reply, err) < 0)
            return -1;
        if (reply.message.type != PS_MSG_NOT_YET)
            return ps_reply_get_data(&reply, bytes, err);
        bool is_untrained = reply.message.not_yet.delay == PS_DELAY_UNTRAINED;
        const char *cause = is_untrained ? "the job has not taken its first step"
                                         : "the job has not saved its current step";
        if (ps_clock_ms() >= retry.deadline_ms)
            return ps_fail_timeout(err, retry.wait_ms, "%s", cause);
        if (is_untrained && retry.log) {
            ps_log_printf(retry.log, PS_LOG_NOTE, "%s: %s; waiting", retry.name, cause);
            retry.log = NULL;
        }
    }
}

static int copy(struct ps_blocking_client *client, struct ps_request_retry retry,
                const struct ps_file *out, struct ps_error *err)
{
    struct ps_span bytes;
    for (uint64_t offset = 0;; offset += bytes.size) {
        if (await_bytes(client, retry, offset, &bytes, err) < 0)
            return ps_fail_prefix(err, "pulling from %s", retry.name);
        if (bytes.size == 0)
            return 0;
        if (ps_file_write(out, bytes.data, bytes.size, err) < 0)
            return -1;
    }
}

int ps_checkpoint_pull(const struct ps_file *out, struct ps_blocking_client_config config,
                       double wait_ms, const struct ps_log *log, struct ps_error *err)
{
    struct ps_blocking_client client;
    struct ps_request_retry retry = {.wait_ms = wait_ms, .log = log, .name = config.address};
    int result =
        ps_blocking_client_open(&client, config, err) < 0 ? -1 : copy(&client, retry, out, err);
    ps_blocking_client_close(&client);
    return result;
}
