/* ps_session(3): a worker whose gradients the caller computes, such as with PyTorch.
 *
 * A background thread runs the worker's state machine, so that heartbeats go on while the caller
 * computes. The two threads meet only in the task channel.
 *
 *     session.c          creating and freeing, and the background thread
 *     session_declare.c  declaring tensors and tables, with their initial values
 *     session_lease.c    the caller's side of a task: pull, push and report */
#pragma once

#include "api/argument_check.h"
#include "api/records.h"
#include "data/sampler.h"
#include "embedding/sparse_gradient.h"
#include "os/file.h"
#include "os/thread.h"
#include "runtime/role_process.h"
#include "runtime/worker/dataset_client.h"
#include "runtime/worker/task_channel.h"

struct ps_session_table {
    struct ps_buffer initial_keys, initial_rows;
    struct ps_sparse_gradient_sum gradient;
};

struct ps_session {
    struct ps_arena arena;
    struct ps_shared_key key;
    const char *address, *arithmetic;
    double wait_ms;

    struct ps_layout layout;
    struct ps_buffer initial_weights;
    struct ps_session_table tables[PS_TABLES_MAX];

    /* The background thread's, once it runs. */
    bool has_started;
    struct ps_thread thread;
    atomic_bool is_cancelled;
    char name[PS_ROLE_PROCESS_NAME_SIZE];
    struct ps_tcp_transport wire;
    struct ps_worker *worker;
    struct ps_outcome ending; /* for the caller, once the task channel has ended */
    const struct ps_job *job; /* for the caller too, during a lease */
    uint64_t job_count;

    struct ps_task_channel task_channel;

    /* The caller's. */
    int lease; /* its kind, or PS_LEASE_OVER */
    struct ps_worker_task task;
    struct ps_metrics reported; /* so far, of an evaluation task; it owns no memory */
    uint64_t epoch, seen_job_count;
    uint64_t *records;
    size_t record_count, record_capacity;
    bool *is_pushed; /* by tensor */
    struct ps_dataset_client dataset_client;
    struct ps_sampler *sampler;
    struct ps_records data[PS_DATA_SET_COUNT];
    struct ps_sparse_gradient_sum distinct; /* numbers the keys of a pull */
    struct ps_batch_rows sets[PS_TABLES_MAX];
};

/* session.c. It starts the thread, unless that has been done. */
PS_MUST_CHECK int ps_session_start(struct ps_session *session, struct ps_error *err);

/* session_declare.c */
int ps_session_write_declaration(void *session, const struct ps_file *file, struct ps_error *err);
void ps_session_free_initial_values(struct ps_session *session);
/* Fails unless count floats are those of so many rows of that table. */
PS_MUST_CHECK int ps_session_check_rows(const struct ps_session *session, int table,
                                        const uint64_t *keys, size_t key_count, const float *values,
                                        size_t count, struct ps_error *err);

/* session_lease.c */
void ps_session_drop_data(struct ps_session *session);
