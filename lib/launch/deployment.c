#include "launch/deployment.h"

#include "backend/backend.h"
#include "base/text.h"
#include "launch/absolute_paths.h"
#include "launch/roles.h"
#include "os/output.h"
#include "runtime/setup/setup.h"

#include <xxhash.h>

enum { NAME_SIZE_MAX = 200, SLUG_SIZE_MAX = 40, SLUG_STEM_MAX = 30 };

static int choose_name(struct ps_deployment *d, struct ps_error *err)
{
    const struct ps_job_options *o = &d->options;
    if (!d->name) {
        const char *base = ps_path_base(o->job ? o->job : o->model ? o->model : "");
        const char *dot = strrchr(base, '.');
        size_t size = dot ? (size_t)(dot - base) : strlen(base);
        if (!(d->name = size ? ps_arena_copy(d->arena, base, size, err) : "pskit"))
            return -1;
    }
    char clean[NAME_SIZE_MAX + 1];
    ps_text_scrub(clean, sizeof clean, ps_text_span(d->name));
    return *clean && strcmp(clean, d->name) == 0
               ? 0
               : ps_fail_usage(err, "--name: expected one line of UTF-8, of 1 to %d bytes",
                               NAME_SIZE_MAX);
}

/* A name that is such a label already stays as it is. */
static const char *make_slug(const char *name, struct ps_arena *arena, struct ps_error *err)
{
    char stem[NAME_SIZE_MAX + 1];
    size_t size = 0;
    for (const char *at = name; *at; at++) {
        char letter = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
        if ((letter >= 'a' && letter <= 'z') || (size > 0 && letter >= '0' && letter <= '9'))
            stem[size++] = letter;
        else if (size > 0 && stem[size - 1] != '-')
            stem[size++] = '-';
    }
    stem[size] = '\0';
    if (size > 0 && size <= SLUG_SIZE_MAX && stem[size - 1] != '-' && strcmp(stem, name) == 0)
        return name;
    size = PS_MIN(size, SLUG_STEM_MAX);
    stem[size > 0 && stem[size - 1] == '-' ? size - 1 : size] = '\0';
    return ps_arena_print(arena, err, "%s-%08x", size ? stem : "job",
                          (unsigned)XXH32(name, strlen(name), 0));
}

static int count_gpus(struct ps_deployment *d, struct ps_error *err)
{
    const char *device = d->config->device ? d->config->device : "cpu";
    struct ps_gpu_list gpus;
    d->gpu_count = ps_gpu_list_parse(&gpus, device, err) == 0 ? gpus.count : 0;
    return ps_backend_check_name(device, err);
}

int ps_deployment_read(struct ps_deployment *d, struct ps_error *err)
{
    if (d->is_read)
        return 0;
    if (ps_setup_gather(&d->job, &d->options, d->arena, d->config->flags, err) < 0)
        return -1;
    ps_settings_remove(&d->job, "job");
    d->is_read = true;
    return 0;
}

int ps_deployment_plan(struct ps_deployment *d, struct ps_error *err)
{
    if (ps_deployment_read(d, err) < 0 || choose_name(d, err) < 0 ||
        !(d->slug = make_slug(d->name, d->arena, err)) || count_gpus(d, err) < 0)
        return -1;
    ps_roles_count(d->counts, &d->options);
    return 0;
}

int ps_deployment_set(struct ps_deployment *d, const char *key, const char *value,
                      struct ps_error *err)
{
    ps_settings_remove(&d->job, key);
    if (!value || ps_settings_add(&d->job, d->arena, (struct ps_setting){key, value}, err) < 0)
        return -1;
    return ps_job_options_read(&d->options, d->arena, &d->job, err);
}

bool ps_deployment_reads_url(const struct ps_deployment *d)
{
    for (size_t i = 0; i < d->job.count; i++)
        if (ps_job_option_is_input(d->job.items[i].key) && ps_path_is_url(d->job.items[i].value))
            return true;
    return false;
}

int ps_refuse_own_pipe(const char *option, const char *path, struct ps_error *err)
{
    bool is_ours = path && (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdin") == 0 ||
                            strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
                            strncmp(path, "/proc/self/", strlen("/proc/self/")) == 0);
    return is_ours ? ps_fail_usage(
                         err, "--%s %s: the job will not have this command's pipes; give it a file",
                         option, path)
                   : 0;
}

int ps_deployment_refuse_input(const struct ps_deployment *d, struct ps_error *err)
{
    for (size_t i = 0; i < d->job.count; i++) {
        const struct ps_setting *item = &d->job.items[i];
        if (ps_job_option_is_input(item->key) &&
            ps_refuse_own_pipe(item->key, item->value, err) < 0)
            return -1;
    }
    return 0;
}

int ps_deployment_make_paths_absolute(struct ps_deployment *d, struct ps_error *err)
{
    if (ps_refuse_own_pipe("model", d->options.model, err) < 0 ||
        ps_absolute_job_paths(&d->job, NULL, d->arena, err) < 0)
        return -1;
    return ps_job_options_read(&d->options, d->arena, &d->job, err);
}

void ps_deployment_add_options(struct ps_command *c, const struct ps_deployment *d,
                               enum ps_role role)
{
    const struct ps_local_config *config = d->config;
    size_t thread_count =
        ps_role_computes(role) ? config->thread_count : config->server_thread_count;
    ps_command_add_config(c, config, role);
    if (config->is_quiet)
        ps_command_add(c, "--quiet");
    if (thread_count > 0)
        ps_command_add_count(c, "threads", thread_count);
    if (role == PS_ROLE_FIRST_SERVER)
        ps_command_add_settings(c, &d->job);
}

int ps_deployment_write(const struct ps_deployment *d, struct ps_buffer *text, struct ps_error *err)
{
    struct ps_output output;
    int result = ps_buffer_check(text, err);
    if (result == 0 && (result = ps_output_open(&output, d->output, false, err)) == 0)
        result =
            ps_output_close(&output, ps_file_write(&output.file, text->data, text->size, err), err);
    ps_buffer_free(text);
    return result;
}
