#include "launch/emit_systemd_unit.h"

#include "launch/quote.h"

/* pskit-systemd(7) gives the reason for each. */
static const char gpu_settings[] = "Wants=nvidia-persistenced.service\n"
                                   "After=nvidia-persistenced.service\n"
                                   "\n"
                                   "[Service]\n"
                                   "# For NVIDIA's driver.\n"
                                   "ExecStartPre=-+nvidia-modprobe -c 0 -u\n"
                                   "PrivateDevices=no\n"
                                   "DevicePolicy=closed\n"
                                   "DeviceAllow=char-nvidia* rw\n"
                                   "MemoryDenyWriteExecute=no\n"
                                   "LimitMEMLOCK=infinity\n"
                                   "CacheDirectory=pskit/%N\n"
                                   "Environment=CUDA_CACHE_PATH=%C/pskit/%N\n";

/* Escapes text that goes between double quotes, for a setting that takes C escapes and specifiers.
 * A setting that takes only specifiers reads the same text, if there is no control character. */
static void put_escaped(struct ps_buffer *text, struct ps_span bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        if (byte == '"' || byte == '\\' || byte == '%')
            ps_put_u8(text, byte == '%' ? '%' : '\\');
        if (byte < ' ' || byte == 0x7F)
            ps_put_print(text, "\\x%02x", byte);
        else
            ps_put_u8(text, byte);
    }
}

/* Writes a line whose `start` opens the double quotes around the value. */
static void put_quoted(struct ps_buffer *text, const char *start, const char *value)
{
    ps_put_print(text, "%s", start);
    put_escaped(text, ps_text_span(value));
    ps_put_print(text, "\"\n");
}

/* Escapes one word of an environment variable, which systemd splits by quotes and backslashes
 * alone. */
static void put_word(struct ps_buffer *text, const char *word)
{
    for (const char *at = word; *at; at++) {
        if (strchr(" \t\n\r\"'\\", *at))
            put_escaped(text, ps_text_span("\\"));
        put_escaped(text, (struct ps_span){(const uint8_t *)at, 1});
    }
}

static int put_options(struct ps_buffer *text, const struct ps_systemd_job *job,
                       const struct ps_child *child, struct ps_error *err)
{
    static const char *const variables[PS_ROLE_COUNT] = {"PS_WORK_OPTIONS", "PS_EVAL_OPTIONS",
                                                         "PS_SERVE_OPTIONS", "PS_SERVE_OPTIONS"};
    struct ps_role_options options = ps_host_assignment_options(
        &job->assignment, child, job->deployment->role_options, job->core_count);
    struct ps_command c = {job->deployment->arena, err};
    ps_command_add_role(&c, child->role, &options, NULL);
    if (c.has_failed || c.words.count == 0)
        return c.has_failed ? -1 : 0;
    ps_put_print(text, "Environment=\"%s=", variables[child->role]);
    for (size_t i = 0; i < c.words.count; i++) {
        if (!ps_text_is_utf8(c.words.items[i]))
            return ps_fail_usage(err,
                                 "systemd takes only UTF-8, and this option is not valid UTF-8: %s",
                                 c.words.items[i]);
        ps_put_print(text, "%s", i > 0 ? " " : "");
        put_word(text, c.words.items[i]);
    }
    ps_put_print(text, "\"\n");
    return 0;
}

static void put_first_server(struct ps_buffer *text, const struct ps_systemd_job *job)
{
    put_quoted(text, "Environment=\"PS_LISTEN=", job->listen);
    if (job->user) {
        ps_put_print(text, "DynamicUser=no\nUser=");
        put_escaped(text, ps_text_span(job->user));
        ps_put_print(text, "\n");
    }
    if (job->tensorboard)
        put_quoted(text, "BindPaths=\"", job->tensorboard);
    if (!job->run_folder)
        return;
    ps_put_print(text, "Environment=\"PS_JOB=--job=%%E/pskit/%%i.job --dir=");
    put_word(text, job->run_folder);
    ps_put_print(text, "\"\n");
    put_quoted(text, "BindPaths=\"", job->run_folder);
}

static int put_other_server(struct ps_buffer *text, const struct ps_systemd_job *job, size_t index,
                            struct ps_error *err)
{
    struct ps_address listen;
    if (ps_host_assignment_listen(&listen, job->listen, index, err) < 0)
        return -1;
    put_quoted(text, "Environment=\"PS_LISTEN=", listen.text);
    ps_put_print(text, "Environment=\"PS_JOB=--connect=");
    put_word(text, job->connect);
    ps_put_print(text, "\"\nStateDirectory=\nWorkingDirectory=\n");
    return 0;
}

int ps_systemd_put_drop_in(struct ps_buffer *text, const struct ps_systemd_job *job,
                           const struct ps_child *child, struct ps_error *err)
{
    const char *slug = job->deployment->slug;
    bool computes = ps_role_computes(child->role);
    ps_put_print(text, "[Unit]\nPartOf=pskit@%s.target\n", slug);
    if (child->index > 0)
        ps_put_print(text, "Before=ps-serve@%s.service\n", slug);
    ps_put_print(text, "%s",
                 computes && job->deployment->gpu_count > 0 ? gpu_settings : "\n[Service]\n");
    if (child->index > 0)
        ps_put_print(text, "LoadCredential=ps.key:%%E/pskit/%s.key\n", slug);
    if (computes)
        put_quoted(text, "Environment=\"PS_CONNECT=", job->connect);
    else if (child->role == PS_ROLE_CHIEF)
        put_first_server(text, job);
    else if (put_other_server(text, job, child->index, err) < 0)
        return -1;
    /* The prefix lets an input be missing: server 0 then reports that, and a worker fetches the
     * data from server 0. */
    for (size_t i = 0; child->role != PS_ROLE_SERVER && i < job->inputs.count; i++)
        put_quoted(text, "BindReadOnlyPaths=\"-", job->inputs.items[i]);
    return put_options(text, job, child, err);
}
