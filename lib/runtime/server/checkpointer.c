#include "runtime/server/checkpointer.h"

#include "checkpoint/retention.h"
#include "rpc/table_transfer.h"

#include <math.h>
#include <stdio.h>

struct save {
    struct ps_blocking_client client;
    const struct ps_manifest *manifest;
    struct ps_table_dump dump;
    float values[PS_DENSE_CHUNK_MAX];
};

static int fail_diverged(const struct save *s, struct ps_error *err)
{
    return ps_fail(err,
                   "training has diverged: step %ju is not finite, and is not saved; "
                   "lower --lr, or set --clip",
                   (uintmax_t)s->manifest->version);
}

static const float *pull_piece(void *context, const struct ps_dense_chunk *piece,
                               struct ps_error *err)
{
    struct save *s = context;
    if (ps_blocking_client_pull_snapshot(&s->client, s->manifest->version, piece->vector,
                                         piece->slice, s->values, err) < 0)
        return NULL;
    if (ps_floats_are_finite(s->values, piece->slice.end - piece->slice.first))
        return s->values;
    (void)fail_diverged(s, err);
    return NULL;
}

static int pull_rows(void *context, uint32_t min_step, struct ps_entry_stream *rows,
                     struct ps_error *err)
{
    struct save *s = context;
    s->dump.last_used_min = min_step;
    *rows = ps_table_dump_stream(&s->dump);
    return 0;
}

static int describe_tables(struct ps_manifest *m, struct ps_arena *arena,
                           const struct ps_setup *setup, struct ps_error *err)
{
    const struct ps_job *job = &setup->job;
    m->tables = ps_arena_allocate(arena, job->layout.table_count, sizeof *m->tables, err);
    if (!m->tables)
        return -1;
    for (size_t t = 0; t < job->layout.table_count; t++)
        m->tables[t] = (struct ps_saved_table){ps_row_optimizer_name(&job->table_configs[t]),
                                               ps_job_row_form(job, t)};
    if (setup->row_files.count <= job->options.increments)
        m->row_files = setup->row_files;
    return 0;
}

static struct ps_manifest make_manifest(const struct ps_setup *setup,
                                        const struct ps_training_state *position)
{
    const struct ps_job *job = &setup->job;
    return (struct ps_manifest){
        .identity = ps_unique_number(),
        .version = position->version,
        .batch_count = ps_step_plan_first_batch(&job->step_plan, position->version),
        .record_count = position->record_count,
        .skipped_batch_count = position->skipped_batch_count,
        .skipped_record_count = position->skipped_record_count,
        .loss_average = position->loss_average,
        .is_final = ps_training_state_is_final(position, job) && position->is_checked &&
                    !ps_step_plan_pauses_at(&job->step_plan, position->version),
        .is_mixed = position->has_mixed_fingerprints,
        .fingerprint = position->fingerprint,
        .model_name = job->model_name,
        .model_text = job->model_text,
        .model_parameters = job->options.set,
        .schema = job->schema,
        .train_digest = ps_setup_digest(setup, PS_DATA_TRAIN),
        .layout = job->layout,
        .optimizer = ps_optimizer_name(&job->options.optimizer),
        .vector_count = 1 + ps_optimizer_state_count(&job->options.optimizer),
    };
}

static int connect_to(struct ps_blocking_client *client, const struct ps_checkpointer *checkpointer,
                      const struct ps_cluster *cluster, struct ps_error *err)
{
    if (ps_blocking_client_open(client, checkpointer->config, err) < 0)
        return -1;
    return ps_blocking_client_attach(client, cluster, checkpointer->setup->job.layout.count, err);
}

int ps_checkpointer_prune(const struct ps_setup *setup, const struct ps_training_state *position,
                          uint64_t trained_version, struct ps_error *err)
{
    uint64_t best = position->early_stopping.best.version;
    struct ps_dirfd_path run = setup->dir.folder;
    if (ps_run_folder_check_claim(&setup->dir, err) < 0 ||
        (best > 0 && ps_run_folder_mark_best(run, best, err) < 0))
        return -1;
    return ps_run_folder_prune(run, setup->job.options.keep, trained_version, err);
}

int ps_checkpointer_save(const struct ps_checkpointer *checkpointer,
                         const struct ps_cluster *cluster, const struct ps_training_state *position,
                         bool is_interim, struct ps_error *err)
{
    struct ps_setup *setup = checkpointer->setup;
    if (ps_run_folder_check_claim(&setup->dir, err) < 0)
        return -1;
    struct ps_arena arena = {0};
    struct ps_manifest manifest = make_manifest(setup, position);
    ps_manifest_divide(&manifest, cluster->server_count);
    struct save *s = ps_arena_allocate(&arena, 1, sizeof *s, err);
    if (!s)
        return -1;
    s->manifest = &manifest;
    s->dump = (struct ps_table_dump){&s->client, &setup->job, position->version};
    int result = ps_job_settings_overlay(&manifest.settings, &arena, &setup->job.settings, err);
    ps_job_settings_strip(&manifest.settings);
    struct ps_buffer early_stopping = {0};
    ps_early_stopping_put(&early_stopping, &position->early_stopping, &setup->job,
                          ps_setup_digest(setup, PS_DATA_VALID));
    manifest.early_stopping = ps_buffer_span(&early_stopping);
    if (result < 0 || ps_buffer_check(&early_stopping, err) < 0 ||
        describe_tables(&manifest, &arena, setup, err) < 0 ||
        connect_to(&s->client, checkpointer, cluster, err) < 0 ||
        ps_checkpoint_write_folder(setup->dir.folder, &manifest,
                                   (struct ps_checkpoint_source){pull_piece, s, pull_rows},
                                   is_interim, err) < 0)
        result = s->dump.has_non_finite ? fail_diverged(s, err) : -1;
    ps_buffer_free(&early_stopping);
    ps_table_dump_free(&s->dump);
    ps_blocking_client_close(&s->client);
    ps_arena_free(&arena);
    if (result < 0)
        return -1;
    ps_init_checkpoint_close(&setup->init); /* a recovery goes back to this checkpoint */
    ps_dirfd_path_unlink(setup->declaration);
    setup->row_files = manifest.row_files;
    return ps_checkpointer_prune(setup, position, checkpointer->trained_version, err);
}

static int verify(struct ps_dirfd_path location, bool reads_rows, struct ps_error *err)
{
    struct ps_checkpoint *checkpoint = ps_checkpoint_open_at(location, err);
    if (!checkpoint)
        return -1;
    int result = reads_rows ? ps_checkpoint_verify(checkpoint, NULL, err)
                            : ps_checkpoint_read_weights(checkpoint, NULL, err);
    ps_checkpoint_close(checkpoint);
    return result;
}

/* Shortens the list to end with an intact checkpoint. If there is none, nothing is touched. */
static int skip_damaged(struct ps_versions *versions, struct ps_dirfd_path run,
                        struct ps_arena *arena, struct ps_error *warning, struct ps_error *err)
{
    /* Tables may be far larger than the page cache, and the restore verifies them as it loads them.
     * So they are read here only once it has found damage. */
    bool has_found_damage = *warning->text && warning->kind == PS_ERROR_DAMAGED;
    if (verify(ps_run_folder_checkpoint(run, versions->items[versions->count - 1], arena, err),
               has_found_damage, err) == 0)
        return 0;
    size_t count = versions->count - 1;
    struct ps_error older = *err;
    while (older.kind == PS_ERROR_DAMAGED && count > 0 &&
           verify(ps_run_folder_checkpoint(run, versions->items[count - 1], arena, &older), true,
                  &older) < 0)
        count--;
    if (older.kind != PS_ERROR_DAMAGED || count == 0)
        return -1;
    ps_error_set(warning, PS_ERROR_PASSING,
                 "%s; using step %ju, and renaming what is newer to *.damaged-N", err->text,
                 (uintmax_t)versions->items[count - 1]);
    for (; versions->count > count; versions->count--) {
        const char *path =
            ps_run_folder_checkpoint(run, versions->items[versions->count - 1], arena, err).path;
        if (!path || ps_run_folder_set_aside(run, ps_path_base(path), "damaged", err) < 0)
            return -1;
    }
    return 0;
}

int ps_checkpointer_open_newest(struct ps_checkpoint **checkpoint, struct ps_dirfd_path run,
                                struct ps_error *warning, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_versions versions;
    *checkpoint = NULL;
    int result = ps_run_folder_list_at(&versions, &arena, run, err);
    if (result == 0 && versions.count > 0 && warning)
        result = skip_damaged(&versions, run, &arena, warning, err);
    if (result == 0 && versions.count > 0) {
        uint64_t newest = versions.items[versions.count - 1];
        *checkpoint =
            ps_checkpoint_open_at(ps_run_folder_checkpoint(run, newest, &arena, err), err);
        result = *checkpoint ? 0 : -1;
    }
    ps_arena_free(&arena);
    return result;
}

static int load_tables(struct ps_blocking_client *client, struct ps_checkpoint *checkpoint,
                       const struct ps_job *job, struct ps_error *err)
{
    struct ps_entry_stream rows;
    if (ps_checkpoint_rows_once(checkpoint, &rows, err) < 0)
        return -1;
    for (size_t t = 0; t < job->layout.table_count; t++) {
        struct ps_table_state state;
        size_t row_size = ps_row_size(ps_job_row_form(job, t));
        if (row_size != ps_row_size(ps_checkpoint_manifest(checkpoint)->tables[t].form))
            return ps_fail(err, "%s belongs to another job", ps_checkpoint_path(checkpoint));
        if (rows.begin(rows.context, t, &state, err) < 0 ||
            ps_table_load(client, t, row_size, state.decay, rows, err) < 0)
            return -1;
    }
    return 0;
}

int ps_checkpointer_read_position(struct ps_training_state *position,
                                  const struct ps_checkpoint *checkpoint,
                                  const struct ps_setup *setup, struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    *position = (struct ps_training_state){.version = m->version,
                                           .record_count = m->record_count,
                                           .skipped_batch_count = m->skipped_batch_count,
                                           .skipped_record_count = m->skipped_record_count,
                                           .loss_average = m->loss_average,
                                           .has_mixed_fingerprints = m->is_mixed,
                                           .is_checked = m->is_final};
    snprintf(position->fingerprint, sizeof position->fingerprint, "%s", m->fingerprint);
    if (!ps_early_stopping_get(&position->early_stopping, m->early_stopping, &setup->job,
                               ps_setup_digest(setup, PS_DATA_VALID)))
        return ps_fail(err, "%s is malformed: its early stopping state is not valid",
                       ps_checkpoint_path(checkpoint));
    return 0;
}

static int load_checkpoint(struct ps_blocking_client *client, struct ps_checkpoint *checkpoint,
                           const struct ps_setup *setup, struct ps_training_state *position,
                           struct ps_error *err)
{
    const struct ps_job *job = &setup->job;
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    if (ps_layout_check_same(&m->layout, &job->layout, err) < 0 ||
        m->version > job->step_plan.version_count ||
        m->vector_count != 1 + ps_optimizer_state_count(&job->options.optimizer) ||
        (!job->options.stream && /* a stream may go on after a short step */
         m->batch_count != ps_step_plan_first_batch(&job->step_plan, m->version)))
        return ps_fail(err, "%s belongs to another job", ps_checkpoint_path(checkpoint));
    for (struct ps_dense_chunk piece = {0}; ps_manifest_next_chunk(m, &piece);) {
        const float *values = ps_checkpoint_read(checkpoint, &piece, err);
        if (!values || ps_blocking_client_load(client, piece.vector, piece.slice, values, err) < 0)
            return -1;
    }
    if (ps_checkpointer_read_position(position, checkpoint, setup, err) < 0)
        return -1;
    return load_tables(client, checkpoint, job, err);
}

static int restore(struct ps_setup *setup, struct ps_blocking_client *client,
                   struct ps_training_state *position, struct ps_error *err)
{
    struct ps_checkpoint *checkpoint;
    *position = (struct ps_training_state){.loss_average = NAN};
    int result = ps_checkpointer_open_newest(&checkpoint, setup->dir.folder, NULL, err);
    setup->row_files =
        checkpoint ? ps_checkpoint_manifest(checkpoint)->row_files : (struct ps_row_files){0};
    if (checkpoint)
        result = load_checkpoint(client, checkpoint, setup, position, err);
    else if (result == 0 && setup->init.weights)
        result = ps_init_checkpoint_load(&setup->init, client, &setup->job, err);
    else if (result == 0 && (setup->job.options.init || !*setup->job.model_text))
        result = ps_fail(err, "%s has lost its checkpoints", setup->run);
    ps_checkpoint_close(checkpoint);
    return result;
}

int ps_checkpointer_restore(const struct ps_checkpointer *checkpointer,
                            const struct ps_cluster *cluster, struct ps_training_state *position,
                            struct ps_error *err)
{
    /* Connecting even with nothing to load reveals an unreachable server at once. */
    struct ps_blocking_client client;
    int result = connect_to(&client, checkpointer, cluster, err);
    if (result == 0)
        result = restore(checkpointer->setup, &client, position, err);
    ps_blocking_client_close(&client);
    struct ps_checkpoint *older;
    struct ps_error warning = *err;
    if (result < 0 && err->kind == PS_ERROR_DAMAGED &&
        ps_checkpointer_open_newest(&older, checkpointer->setup->dir.folder, &warning, err) == 0) {
        ps_checkpoint_close(older);
        return ps_fail_transient(err, "%s", warning.text);
    }
    return result;
}
