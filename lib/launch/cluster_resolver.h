/* Resolves a process's role and its peers' addresses from a cluster scheduler's environment, as
 * TensorFlow's ClusterResolver does. The variables are arguments, so there is no I/O and tests need
 * no scheduler. */
#pragma once

#include "base/address.h"
#include "proto/message.h"

struct ps_resolved_task {
    enum ps_role role;
    bool is_alone;           /* the job has no other task; nothing else is set then */
    bool also_works;         /* the cluster has no ps tasks, so this worker also runs server 0 */
    struct ps_address first; /* of server 0; empty if unknown */
    struct ps_address own;   /* of this server; empty if unknown */
    size_t server_count, worker_count; /* 0 if unknown */
    bool has_evaluator;
    size_t local_index;  /* among the tasks of its machine */
    size_t thread_count; /* 0 if unknown */
};

/* Parses the JSON of TF_CONFIG. A chief or a master is a worker. */
PS_MUST_CHECK int ps_cluster_resolver_read_tf_config(struct ps_resolved_task *placement,
                                                     const char *text, struct ps_error *err);

/* The values of SLURM_PROCID and so on; NULL where one is not set. */
struct ps_slurm_variables {
    const char *procid, *localid, *ntasks, *cpus_per_task;
    const char *job_id, *step_id;
    const char *step_nodelist, *job_nodelist;
};

/* The first tasks are the servers, and the last is the evaluator if the job has one. Server 0's
 * port is derived from the job id and the step id, so all tasks agree on it. */
PS_MUST_CHECK int ps_cluster_resolver_read_slurm(struct ps_resolved_task *placement,
                                                 const struct ps_slurm_variables *variables,
                                                 size_t server_count, bool has_evaluator,
                                                 struct ps_error *err);
