#include "runtime/setup/stored_job.h"

#include "checkpoint/run_folder.h"
#include "container/section.h"

#include <string.h>

#define TAG PS_TAG('S', 'T', 'R', 'T')
#define FORMAT_1_LINE "format = 1\n"

enum { FORMAT = 2 };

static bool decode(struct ps_stored_job *job, struct ps_arena *arena, struct ps_span bytes)
{
    struct ps_section section;
    if (!ps_section_parse(bytes, 0, &section) || section.tag != TAG)
        return false;
    struct ps_cursor cursor = {.rest = section.meta};
    ps_cursor_require(&cursor, ps_get_u32(&cursor) == FORMAT);
    ps_settings_get(&cursor, arena, &job->settings);
    job->model_name = ps_get_text(&cursor, arena);
    job->model_text = ps_get_text(&cursor, arena);
    job->train_digest = ps_get_u64(&cursor);
    for (size_t set = 0; set < PS_DATA_SET_COUNT; set++)
        job->shards[set] = ps_texts_get(&cursor, arena);
    job->init_path = ps_get_text(&cursor, arena);
    job->init_hash = ps_get_text(&cursor, arena);
    return ps_cursor_finished(&cursor);
}

int ps_stored_job_read(struct ps_stored_job *job, struct ps_arena *arena, struct ps_dirfd_path run,
                       struct ps_error *err)
{
    *job = (struct ps_stored_job){0};
    struct ps_dirfd_path file = ps_dirfd_path_join(run, arena, err, PS_STORED_JOB_FILE);
    if (!ps_dirfd_path_exists(file))
        return file.path ? 0 : -1;
    struct ps_span bytes;
    if (ps_dirfd_path_read(&bytes, arena, file, PS_SECTION_SIZE_MAX, err) < 0)
        return -1;
    char *text = (char *)bytes.data;
    if (strncmp(text, FORMAT_1_LINE, strlen(FORMAT_1_LINE)) == 0)
        return ps_settings_parse(&job->settings, arena, file.name, text, err);
    if (decode(job, arena, bytes))
        return 0;
    *job = (struct ps_stored_job){0};
    return ps_fail_damaged(err,
                           "%s is damaged, or is from a newer pskit; remove it to go on without "
                           "the stored job definition",
                           file.name);
}

static int write_format_1(const struct ps_stored_job *job, const struct ps_file *file,
                          struct ps_arena *arena, struct ps_error *err)
{
    const char *lines = ps_settings_text(&job->settings, arena, err);
    const char *text = lines ? ps_arena_print(arena, err, FORMAT_1_LINE "%s\n", lines) : NULL;
    return text ? ps_file_write(file, text, strlen(text), err) : -1;
}

static int write_format_2(const struct ps_stored_job *job, const struct ps_file *file,
                          struct ps_error *err)
{
    struct ps_buffer meta = {0};
    ps_put_u32(&meta, FORMAT);
    ps_settings_put(&meta, &job->settings);
    ps_put_text(&meta, job->model_name);
    ps_put_text(&meta, job->model_text);
    ps_put_u64(&meta, job->train_digest);
    for (size_t set = 0; set < PS_DATA_SET_COUNT; set++)
        ps_texts_put(&meta, job->shards[set]);
    ps_put_text(&meta, job->init_path);
    ps_put_text(&meta, job->init_hash);
    struct ps_sections sections = {.file = *file};
    struct ps_section section = {TAG, .meta = ps_buffer_span(&meta)};
    int result = ps_buffer_check(&meta, err);
    if (result == 0)
        result = ps_sections_write(&sections, &section, (struct ps_span){0}, err);
    ps_sections_free(&sections);
    ps_buffer_free(&meta);
    return result;
}

int ps_stored_job_write(const struct ps_stored_job *job, struct ps_dirfd_path run,
                        struct ps_error *err)
{
    struct ps_replacement output;
    if (ps_replacement_open(&output, run, PS_STORED_JOB_FILE, err) < 0)
        return -1;
    int result = ps_stored_job_is_complete(job)
                     ? write_format_2(job, &output.file, err)
                     : write_format_1(job, &output.file, &output.arena, err);
    return ps_replacement_close(&output, result, PS_SYNCED, err);
}
