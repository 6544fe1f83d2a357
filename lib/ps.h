/* libps, the C API of pskit: train with a model of your own (ps_session), read shards (ps_records),
 * load checkpoints (ps_snapshot) and run inference (ps_predictor).
 *
 * Only what this header declares is public and stable. A "version" is a global step, and a "table"
 * is an embedding table. Each `err` may be NULL. */
#ifndef PSKIT_PS_H
#define PSKIT_PS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum ps_error_kind {
    PS_ERROR_FAILED,
    PS_ERROR_USAGE,   /* the command line, or a call, is wrong: exit status 2 */
    PS_ERROR_PASSING, /* a peer went away, so another try may succeed */
    PS_ERROR_DAMAGED, /* a shard or a checkpoint is truncated or corrupt */
    PS_ERROR_DEVICE,  /* a GPU is missing or full, or has failed */
    PS_ERROR_TIMEOUT, /* a peer did not come in time */
};

/* A function that fails returns -1 or NULL, and fills one of these with a sentence. */
struct ps_error {
    enum ps_error_kind kind;
    char text[1536];
};

/* The status with which a program should exit after that error: 2 for wrong usage, 198 where a
 * scheduler should try again, and else 1. */
int ps_exit_status(const struct ps_error *err);

/* The release of the loaded library, such as "0.1.0". */
const char *ps_version(void);

/* A worker with a model of its own, such as a PyTorch module. See ps_session(3). */

struct ps_session;
struct ps_records;

/* `address` is server 0's, and key_file may be NULL. The session connects at its first lease. */
struct ps_session *ps_session_new(const char *address, const char *key_file, struct ps_error *err);
void ps_session_free(struct ps_session *session);

/* These five functions declare the model, before the first lease. The ps_session_add functions
 * return the new tensor's or table's number, and their initial `values` may be NULL for zeros. A
 * statistic is a running average, such as a batch norm's mean. New rows are uniform within +-
 * spread. */
int ps_session_configure(struct ps_session *session, const char *name, const char *value,
                         struct ps_error *err);
int ps_session_add_tensor(struct ps_session *session, const char *name, size_t rank,
                          const size_t *sizes, const float *values, struct ps_error *err);
int ps_session_add_statistic(struct ps_session *session, const char *name, size_t rank,
                             const size_t *sizes, const float *values, double momentum,
                             struct ps_error *err);
int ps_session_add_table(struct ps_session *session, const char *name, size_t width, double spread,
                         struct ps_error *err);
int ps_session_set_rows(struct ps_session *session, int table, const uint64_t *keys,
                        size_t key_count, const float *values, size_t count, struct ps_error *err);

/* A lease is a task that the worker holds until it reports. */
enum ps_lease {
    PS_LEASE_OVER, /* the job is done */
    PS_LEASE_TO_TRAIN,
    PS_LEASE_TO_SCORE, /* evaluate on validation records */
    PS_LEASE_TO_KEEP,  /* the final state can be pulled */
    PS_LEASE_NOT_YET
};

/* Waits for a task, and returns an enum ps_lease. A negative timeout waits as long as the job
 * lives. */
int ps_session_lease(struct ps_session *session, int timeout_ms, struct ps_error *err);

/* The current lease's record numbers, global step, epoch and data. The pointers are valid until the
 * lease ends. */
const uint64_t *ps_session_records(const struct ps_session *session, size_t *count);
uint64_t ps_session_version(const struct ps_session *session);
uint64_t ps_session_epoch(const struct ps_session *session);
struct ps_records *ps_session_data(struct ps_session *session, struct ps_error *err);

/* Pull weights and push gradients. count is the number of floats. A pull returns 1, or 0 if the
 * lease has expired. */
int ps_session_pull(struct ps_session *session, int tensor, float *values, size_t count,
                    struct ps_error *err);
int ps_session_pull_rows(struct ps_session *session, int table, const uint64_t *keys,
                         size_t key_count, float *values, size_t count, struct ps_error *err);
int ps_session_push(struct ps_session *session, int tensor, const float *values, size_t count,
                    struct ps_error *err);
int ps_session_push_rows(struct ps_session *session, int table, const uint64_t *keys,
                         size_t key_count, const float *values, size_t count, struct ps_error *err);

/* Either call ends the lease. loss is the records' mean, and right_count is the number of correct
 * predictions, or -1. */
int ps_session_report(struct ps_session *session, double loss, int64_t right_count,
                      struct ps_error *err);
int ps_session_fail(struct ps_session *session, const char *why, struct ps_error *err);

/* Waits until the servers have taken what was reported. */
int ps_session_wait(struct ps_session *session, struct ps_error *err);

/* Reading shards. See ps_records(3). */

enum ps_use { PS_USE_INPUT, PS_USE_LABEL, PS_USE_TARGET };

enum ps_holds {
    PS_HOLDS_ARRAY, /* of the field's type and shape; all the others vary in size */
    PS_HOLDS_LIST,  /* any number of the field's type */
    PS_HOLDS_TEXT,  /* UTF-8, with no end mark */
    PS_HOLDS_TEXTS, /* any number of texts, each behind its size in four little-endian bytes */
    PS_HOLDS_BYTES,
    PS_HOLDS_JPEG
};

enum ps_type {
    PS_TYPE_U8,
    PS_TYPE_I8,
    PS_TYPE_I16,
    PS_TYPE_I32,
    PS_TYPE_F32,
    PS_TYPE_F64,
    PS_TYPE_I64,
    PS_TYPE_DATE,     /* as a timestamp, at a midnight */
    PS_TYPE_TIMESTAMP /* an int64_t of microseconds since 1970 in UTC */
};

/* The pointers are into the handle that filled the struct. */
struct ps_field_info {
    const char *name;
    int use;   /* an enum ps_use */
    int holds; /* an enum ps_holds */
    int type;  /* an enum ps_type */
    size_t rank;
    const size_t *shape; /* of one record's array */
    size_t class_count;
    const char *const *class_names; /* NULL if the classes are just numbers */
};

/* One field's values for a batch, record after record. It owns nothing. */
struct ps_values {
    const void *data;
    size_t size; /* in bytes */
    /* NULL for arrays. Otherwise record i has the bytes from offsets[i] to offsets[i + 1]. */
    const size_t *offsets;
};

/* Each path is a shard, a folder of *.shard, a pipe, or "-". */
struct ps_records *ps_records_open(const char *const *paths, size_t path_count,
                                   struct ps_error *err);
void ps_records_close(struct ps_records *records);

int64_t ps_records_count(const struct ps_records *records, struct ps_error *err);
int ps_records_field_count(const struct ps_records *records, struct ps_error *err);
int ps_records_field(const struct ps_records *records, int field, struct ps_field_info *info,
                     struct ps_error *err);

/* Returns the number of the field with that name. */
int ps_records_find(const struct ps_records *records, const char *name, struct ps_error *err);

/* Bounds the bytes of decoded records that are kept between reads. */
int ps_records_set_cache(struct ps_records *records, size_t size, struct ps_error *err);

/* Reads the records with those numbers into a column for each field, and returns count. The columns
 * are valid until the next read. */
int64_t ps_records_read(struct ps_records *records, const uint64_t *numbers, size_t count,
                        struct ps_values *columns, size_t column_count, struct ps_error *err);

/* Checkpoints. See ps_snapshot(3). */

/* These two point into the snapshot. */
struct ps_tensor_info {
    const char *name;
    int is_statistic; /* such as a batch norm's mean, which no optimizer moves */
    size_t rank;
    const size_t *shape;
    size_t count; /* of floats */
};

struct ps_table_info {
    const char *name;
    size_t width;
    size_t row_count;
};

/* One checkpoint's weights and embedding rows, in memory. Any number of threads may read it at
 * once. */
struct ps_snapshot;

/* name is a run folder, RUN@VERSION, RUN@best, a checkpoint's folder, a stream file, or "-". */
struct ps_snapshot *ps_snapshot_open(const char *name, struct ps_error *err);

/* Downloads a running job's current weights from its server 0. key_file may be NULL. */
struct ps_snapshot *ps_snapshot_pull(const char *address, const char *key_file, double wait_seconds,
                                     struct ps_error *err);

void ps_snapshot_close(struct ps_snapshot *snapshot);

int64_t ps_snapshot_version(const struct ps_snapshot *snapshot, struct ps_error *err);

int ps_snapshot_tensor_count(const struct ps_snapshot *snapshot, struct ps_error *err);
int ps_snapshot_tensor(const struct ps_snapshot *snapshot, int tensor, struct ps_tensor_info *info,
                       struct ps_error *err);
int ps_snapshot_find_tensor(const struct ps_snapshot *snapshot, const char *name,
                            struct ps_error *err);

/* Copies a whole tensor. value_count must be the tensor's count. */
int ps_snapshot_read(const struct ps_snapshot *snapshot, int tensor, float *values,
                     size_t value_count, struct ps_error *err);

int ps_snapshot_table_count(const struct ps_snapshot *snapshot, struct ps_error *err);
int ps_snapshot_table(const struct ps_snapshot *snapshot, int table, struct ps_table_info *info,
                      struct ps_error *err);
int ps_snapshot_find_table(const struct ps_snapshot *snapshot, const char *name,
                           struct ps_error *err);

/* Copies the keys of up to key_count rows from the row `first` on, and gives how many. */
int64_t ps_snapshot_list(const struct ps_snapshot *snapshot, int table, size_t first,
                         uint64_t *keys, size_t key_count, struct ps_error *err);

/* Fills values, [key_count, width], with zeros for a key without a row, and gives how many keys
 * have one. found is NULL, or gets 1 or 0 for each key. */
int64_t ps_snapshot_look_up(const struct ps_snapshot *snapshot, int table, const uint64_t *keys,
                            size_t key_count, float *values, size_t value_count, uint8_t *found,
                            struct ps_error *err);

/* Inference with a checkpoint. See ps_predictor(3). */

enum ps_output_kind {
    PS_OUTPUT_PLAIN,   /* no loss says what it means */
    PS_OUTPUT_CLASSES, /* a logit for each class, for a softmax */
    PS_OUTPUT_BINARY,  /* logits, each for a sigmoid */
    PS_OUTPUT_VALUES   /* regression outputs */
};

/* The pointers are into the predictor. */
struct ps_output_info {
    const char *name;
    int kind;     /* an enum ps_output_kind */
    size_t count; /* of floats, for each record */
    size_t class_count;
    const char *const *class_names; /* NULL if the classes are just numbers */
};

struct ps_predictor;

/* device is as for ps-work(1); NULL, like a thread count or a batch size of 0, takes the default.
 * The snapshot may be closed afterwards. */
struct ps_predictor *ps_predictor_open(struct ps_snapshot *snapshot, const char *device,
                                       size_t thread_count, size_t batch_size,
                                       struct ps_error *err);
void ps_predictor_close(struct ps_predictor *predictor);

int ps_predictor_input_count(const struct ps_predictor *predictor, struct ps_error *err);
int ps_predictor_input(const struct ps_predictor *predictor, int input, struct ps_field_info *info,
                       struct ps_error *err);
int ps_predictor_output_count(const struct ps_predictor *predictor, struct ps_error *err);
int ps_predictor_output(const struct ps_predictor *predictor, int output,
                        struct ps_output_info *info, struct ps_error *err);

/* Takes a column of count records for each input, and fills a column of floats for each output. The
 * outputs are valid until the next run. count may be above the batch size. */
int ps_predictor_run(struct ps_predictor *predictor, size_t count, const struct ps_values *inputs,
                     size_t input_count, struct ps_values *outputs, size_t output_count,
                     struct ps_error *err);

/* Like ps_predictor_run, on the records with those numbers. Returns count. */
int64_t ps_predictor_run_records(struct ps_predictor *predictor, struct ps_records *records,
                                 const uint64_t *numbers, size_t count, struct ps_values *outputs,
                                 size_t output_count, struct ps_error *err);

/* Out-of-vocabulary counts for one field that the model looks up in embedding tables. */
struct ps_field_keys {
    const char *name; /* of the field, or of a cross's fields with colons between them */
    uint64_t count;
    uint64_t unknown_count; /* of those, how many had a key without a row */
};

/* Points *fields at the counts of the last run, which are valid until the next, and returns their
 * number. */
int ps_predictor_unknown_keys(const struct ps_predictor *predictor,
                              const struct ps_field_keys **fields, struct ps_error *err);

#ifdef __cplusplus
}
#endif

#endif
