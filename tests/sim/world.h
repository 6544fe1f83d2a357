/* One simulated job: the real coordinator, servers and workers, and simulated processes around
 * them. */
#pragma once

#include "coordinator/coordinator.h"
#include "oracle.h"
#include "server/server.h"

enum { SIM_WORKERS_MAX = 6, SIM_WAIT_MS = 30000 };

/* To show that the checks can fail. */
enum sim_sabotage { SIM_INTACT, SIM_NO_FENCING, SIM_NO_DUPLICATE_DETECTION, SIM_NO_PATCHES };

struct sim_world;

/* One machine, with one process. */
struct sim_process {
    struct sim_world *world;
    enum ps_role role;
    struct sim_node *node;
    double start_at_ms; /* while it is down */
    bool is_up;

    struct ps_server *server;
    struct ps_worker *worker;
    struct ps_worker_task task;
    struct ps_worker_result result;
    struct sim_rows inputs[PS_PIPELINE_DEPTH_MAX], own_rows; /* loaded, or a computation's own */
    struct sim_rows *rows;                                   /* of the task */
    uint64_t read_checksum; /* of the task's weights and rows, once they have arrived; or 0 */
    bool is_pipelined;      /* like ps-work; else like a worker of the C API */
    struct ps_worker_task loading;
    double loaded_at_ms; /* INFINITY without a load */
    bool has_weights, wants_rows, has_rows, is_abandoned, has_result;
    double task_done_at_ms, step_ms; /* INFINITY without a task */
};

/* Server 0's, besides its store. */
struct sim_head {
    struct ps_coordinator *coordinator;
    struct sim_node *node, *checkpointer;
    struct ps_kv_client kv;
    bool is_saving;
    size_t block;
    size_t asked_count; /* about the table */
    uint64_t next_hash;
    struct ps_training_state position;
    struct sim_state state;
};

struct sim_world {
    struct sim_network network;
    struct sim_oracle oracle;
    enum sim_sabotage sabotage;
    bool is_traced;
    struct sim_process processes[SIM_SERVERS_MAX + SIM_WORKERS_MAX]; /* server 0 first */
    size_t process_count;
    struct sim_head head;

    /* The disk. */
    struct ps_training_state saved_position;
    struct sim_state saved_state;
    bool is_disk_full;

    /* What the messages have shown. */
    struct ps_msg_train leases[SIM_LANES_MAX]; /* the last for each slot */
    uint64_t leased_end;                       /* no batch from this one on has been leased */
    uint64_t first_server_version;
    bool applied[SIM_RECORDS_MAX * 3];
    const struct ps_msg_push_end *push_at_first_server;

    uint64_t overlap_count; /* of computations that began during a push */
    uint32_t block_sizes;   /* a bit for each number of micro-batches that a sync lease has had */

    bool is_done, has_final_evaluation, has_saved_best;
    struct ps_error violation; /* empty while all is well */
};

PS_PRINTF(2, 3) void sim_violate(struct sim_world *world, const char *format, ...);
PS_PRINTF(2, 3) void sim_trace(const struct sim_world *world, const char *format, ...);

/* Gives a world that has its oracle the processes for that job. */
void sim_populate(struct sim_world *world);
void sim_inject_fault(struct sim_world *world);

/* head.c */
void sim_head_start(struct sim_world *world);
void sim_head_end(struct sim_world *world, bool vanishes);

/* process.c */
void sim_process_start(struct sim_process *process);
void sim_process_end(struct sim_process *process, bool vanishes);
/* Finishes its task, starts it, or notices that it has ended, when that is due. */
void sim_process_run(struct sim_process *process);
void sim_process_terminate(struct sim_process *process);
void sim_watch(struct sim_node *from, const struct ps_message *message);
