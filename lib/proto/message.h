/* The messages between roles, and their codec. pskit-protocol(7) describes the conversations.
 *
 * A message is a small head of named fields and a body of bytes. They are apart so that a large
 * body can be encrypted from where it lies and decrypted to where it belongs. Every number in this
 * file goes over the wire: change one only together with PS_PROTOCOL_VERSION. */
#pragma once

#include "base/bytes.h"
#include "tensor/bf16.h"

/* Which thread of a ps-serve process a connection is for. */
enum ps_service { PS_SERVICE_COORDINATOR, PS_SERVICE_STORE, PS_SERVICE_DATA };

enum ps_role { PS_ROLE_WORKER, PS_ROLE_EVALUATOR, PS_ROLE_SERVER, PS_ROLE_CHIEF, PS_ROLE_COUNT };

enum ps_data_set { PS_DATA_TRAIN, PS_DATA_VALID, PS_DATA_SET_COUNT };

enum ps_message_type {
    /* From a role to the coordinator. */
    PS_MSG_JOIN = 1,
    PS_MSG_PING = 2,     /* body: empty, or the u64 values of proto/heartbeat_stats.h */
    PS_MSG_LEAVE = 3,    /* the role cannot go on, and will join again */
    PS_MSG_RETIRE = 4,   /* the role got a stop signal, and exits when the coordinator closes */
    PS_MSG_STARVING = 5, /* the worker's gradient keeps being refused as too stale */
    PS_MSG_READY = 6,
    PS_MSG_REPORT = 7,
    PS_MSG_PROGRESS = 8,
    PS_MSG_MEASURED = 9, /* body: the exact sum of the gradient's squares */
    PS_MSG_PINNED = 10,
    PS_MSG_TABLE_FULL = 11,
    PS_MSG_FINAL_PULL_DONE = 12,
    PS_MSG_CONTROL = 13,

    /* From the coordinator, or ps-eval, to a worker. The first two go to servers too. */
    PS_MSG_PONG = 20,
    PS_MSG_END = 21,
    PS_MSG_WELCOME = 22, /* body: the servers' addresses, then the job */
    PS_MSG_TRAIN = 23,
    PS_MSG_EVALUATE = 24,
    PS_MSG_CHECK = 25,
    PS_MSG_FINAL_PULL = 26,
    PS_MSG_EVAL_WELCOME = 27,  /* body: ps-eval's timeouts, its request and the data's catalog */
    PS_MSG_SET_CANDIDATE = 28, /* body: the checkpoints that the next EVALUATE messages are for */

    /* From the coordinator to a server. */
    PS_MSG_ASSIGN = 40,
    PS_MSG_START = 41,
    PS_MSG_MEASURE = 42,
    PS_MSG_COMMIT = 43,
    PS_MSG_SKIP = 44,
    PS_MSG_PIN = 45,
    PS_MSG_UNPIN = 46,
    PS_MSG_SET_RATE = 47,

    /* Requests to a server's store. Each gets one reply, in order. */
    PS_MSG_PULL = 60,
    PS_MSG_PUSH = 61,
    PS_MSG_PUSH_END = 62,
    PS_MSG_LOAD = 63,
    PS_MSG_LOOKUP = 64,
    PS_MSG_PUSH_ROWS = 65,
    PS_MSG_TABLE_STATE = 66,
    PS_MSG_DUMP_ROWS = 67,
    PS_MSG_LOAD_ROWS = 68,

    /* Requests to a data service. Each gets one reply, in order. */
    PS_MSG_FETCH_CHUNK = 80,
    PS_MSG_FETCH_SHARD = 81,
    PS_MSG_FETCH_CANDIDATE = 82,
    PS_MSG_FETCH_CHECKPOINT = 83,
    PS_MSG_DECLARE = 84,

    /* Replies. */
    PS_MSG_REFUSE = 100,
    PS_MSG_ACK = 101,
    PS_MSG_VALUES = 102,
    PS_MSG_ROW_PAGE = 103,
    PS_MSG_DATA = 104, /* body: the bytes that were asked for */
    PS_MSG_NOT_YET = 105,
    PS_MSG_DECLARE_ACK = 106,

    PS_MESSAGE_TYPE_END
};

/* Body: a worker's fingerprint, or a server's address. */
struct ps_msg_join {
    enum ps_role role;
    bool has_bf16;
    bool wants_final_pull;
    struct ps_span name;
};

/* LEAVE, TABLE_FULL and REFUSE: a sentence for the user. */
struct ps_msg_failure {
    struct ps_span reason;
};

/* Body: the metrics of a batch or an evaluation task that is done. */
struct ps_msg_report {
    uint64_t attempt;
    enum ps_task_outcome {
        PS_TASK_DONE,
        PS_TASK_OVERTAKEN, /* the task's version has passed, so another worker has done it */
        PS_TASK_FAILED,
    } outcome;
    uint64_t staleness;     /* of the gradient, in steps */
    uint64_t refusal_count; /* how often the gradient was too stale and was computed again */
    struct ps_span reason;  /* of a failure */
};

/* An evaluation task has begun another batch, which renews its timeout. */
struct ps_msg_progress {
    uint64_t attempt;
};

/* From ps-ctl, which does not join. The reply is DATA with the status as JSON. */
struct ps_msg_control {
    enum ps_control { PS_CONTROL_STATUS, PS_CONTROL_SAVE, PS_CONTROL_STOP } action;
    uint64_t version; /* a save is not needed if this one is saved; 0 means the current one */
};

struct ps_msg_end {
    enum ps_job_outcome {
        PS_END_DONE,
        PS_END_FAILED,
        PS_END_GAVE_UP, /* on a peer or a device, so a restart may succeed */
    } outcome;
    struct ps_span reason;
};

/* Async: further batches follow in the same lane. Sync: several batches are a block of consecutive
 * ones, whose dense gradients the worker sums as dense/gradient_sum.h says. */
struct ps_msg_train {
    uint64_t attempt; /* unique for each lease, so that a late result can be told apart */
    uint64_t version;
    uint64_t batch, batch_count;
    double rate_scale; /* as in SET_RATE */
    bool is_isolated;  /* a worker has died or hung on this batch, so begin no other beside it */
    double share, last_share; /* in a block's sum: of each batch but the last, and of the last */
};

struct ps_msg_evaluate {
    uint64_t attempt;
    uint64_t version; /* pinned on the servers; 0 from ps-eval */
    uint64_t first_record, record_count;
};

/* Compute a training batch on a pinned version, and push nothing. */
struct ps_msg_check {
    uint64_t attempt, version;
    uint64_t batch, record_count;
};

/* START, UNPIN and FINAL_PULL. */
struct ps_msg_version {
    uint64_t version;
};

/* Body: the job. */
struct ps_msg_assign {
    uint64_t server, server_count;
};

/* COMMIT applies a sync step. MEASURE asks for that step's gradient norm first.
 * Body: for each micro-batch, the u64 attempt that counts, or 0 if the batch was skipped. */
struct ps_msg_commit {
    uint64_t version;
    uint64_t stream_record_count; /* with --stream: the length as far as it is known */
    double clip_scale;            /* 1 unless the gradient's norm exceeds --clip */
};

/* Async: count a step without applying this batch. */
struct ps_msg_skip {
    uint64_t batch;
};

/* Keep a snapshot of the current version until as many UNPIN messages have come. */
struct ps_msg_pin {
    uint64_t version, count;
};

struct ps_msg_set_rate {
    double scale; /* what reduce-on-plateau has multiplied the learning rate by */
};

/* Which version of the weights a request reads. */
struct ps_read {
    enum ps_read_mode {
        PS_READ_LATEST,     /* whatever the server holds */
        PS_READ_VERSION,    /* waits for that version; refused if it has passed */
        PS_READ_PINNED,     /* a snapshot */
        PS_READ_BACKGROUND, /* a snapshot, at a lower priority than training */
    } mode;
    uint64_t version;
};

/* The reply is VALUES. */
struct ps_msg_pull {
    struct ps_read read;
    uint64_t vector;        /* 0 is the weights; the optimizer's state follows */
    uint64_t offset, count; /* of floats */
    enum ps_precision precision;
    double look_ahead; /* steps by which to extrapolate the weights along their momentum */
};

/* Body: a piece of the dense gradient. The reply is ACK. */
struct ps_msg_push {
    uint64_t attempt, batch;
    uint64_t offset; /* of floats */
    enum ps_precision precision;
};

/* The last piece of a gradient. If pull_count is not 0, it also pulls that many of the latest
 * weights from the start of the server's slice, and VALUES follows the ACK. */
struct ps_msg_push_end {
    struct ps_msg_push push;
    uint64_t pulled_version;  /* that the gradient was computed on */
    uint64_t push_rows_count; /* of this gradient's PUSH_ROWS messages */
    uint64_t staleness;       /* as server 0 has ruled */
    uint64_t pull_count;
    double look_ahead;
    /* Sync: only the rows have come, and this piece is empty, at the end of the slice. The dense
     * gradient is in the sum that comes with the last batch of the attempt. */
    bool is_deferred;
};

/* Restores dense state before START. Body: floats. */
struct ps_msg_load {
    uint64_t vector, offset;
};

/* Body: keys. The reply is VALUES with the keys' rows in each table in turn. For evaluation the
 * rows are fp32, and a byte for each table and key follows them: whether the key has a row.
 *
 * A patch brings rows that were fetched ahead up to date. Its reply has only the rows that have
 * changed, and then a bit for each key that says which those are. */
struct ps_msg_lookup {
    struct ps_read read;
    uint64_t table, followers; /* as for ps_table_list_of */
    bool is_training;
    enum ps_precision precision;
    bool is_patch;
    uint64_t held_version; /* of the rows that are to be patched */
};

/* Body: keys, then their u32 frequencies, then their gradients in each table in turn. */
struct ps_msg_push_rows {
    uint64_t attempt, batch;
    uint64_t table, followers;
    uint64_t sequence; /* how many of this gradient's PUSH_ROWS came before */
    enum ps_precision precision;
};

/* The reply is DATA with a pinned table's ps_table_state. */
struct ps_msg_table_state {
    uint64_t version, table;
};

/* Reads a pinned table in the order of its keys' hashes, in the background. The reply is ROW_PAGE.
 */
struct ps_msg_dump_rows {
    uint64_t version, table;
    uint64_t first_hash;
    uint64_t last_used_min; /* older entries are left out, for an incremental checkpoint */
};

/* Restores a table before START. Body: entries. */
struct ps_msg_load_rows {
    uint64_t table;
    double decay_fraction; /* these two are the table's ps_decay */
    uint64_t decay_halvings;
};

/* To server 0 or ps-eval. The reply is DATA with the chunk's zstd frame. */
struct ps_msg_fetch_chunk {
    enum ps_data_set set;
    uint64_t catalog_digest, chunk;
};

/* To ps-shard serve. The reply is DATA with a chunk or, if shard_digest is 0, with the catalog. */
struct ps_msg_fetch_shard {
    uint64_t name_hash, shard_digest, chunk;
};

/* To ps-eval. The reply is DATA with the next bytes of a checkpoint, or with none at its end. */
struct ps_msg_fetch_candidate {
    uint64_t checkpoint_id, offset;
};

/* To server 0, which saves its current version. The reply is DATA as above, or NOT_YET. */
struct ps_msg_fetch_checkpoint {
    uint64_t offset;
};

/* Body: a piece of the checkpoint with which a worker of the C API declares its tensors. */
struct ps_msg_declare {
    uint64_t offset, total_size;
};

struct ps_msg_ack {
    uint64_t staleness; /* of an async gradient, in the reply to PUSH_END */
};

/* Body: floats. */
struct ps_msg_values {
    uint64_t version;
};

/* Body: the entries up to that hash. */
struct ps_msg_row_page {
    uint64_t last_hash;
};

struct ps_msg_not_yet {
    enum ps_checkpoint_delay { PS_DELAY_UNTRAINED, PS_DELAY_SAVING, PS_DELAY_READING } delay;
};

struct ps_msg_declare_ack {
    enum ps_declare_status {
        PS_DECLARE_DONE, /* the job has its tensors */
        PS_DECLARE_CONTINUE,
        PS_DECLARE_BUSY, /* another worker is sending its own */
    } status;
};

enum { PS_MESSAGE_TEXT_MAX = 2048, PS_MESSAGE_FLOATS_MAX = 1 << 16 };

/* The floats in one PULL or PUSH. The simulator takes fewer, so that its small model makes many. */
#ifndef PS_PIECE_FLOATS
#define PS_PIECE_FLOATS PS_MESSAGE_FLOATS_MAX
#endif

/* A message borrows its texts and its body. */
struct ps_message {
    enum ps_message_type type;
    /* One assignment of slices to servers. When a server is lost the next generation begins, and
     * stores refuse the old number. It is 0 where it does not matter. */
    uint64_t generation;
    union {
        struct ps_msg_join join;
        struct ps_msg_failure leave, table_full, refuse;
        struct ps_msg_report report;
        struct ps_msg_progress progress;
        struct ps_msg_control control;
        struct ps_msg_end end;
        struct ps_msg_train train;
        struct ps_msg_evaluate evaluate;
        struct ps_msg_check check;
        struct ps_msg_version start, unpin, final_pull;
        struct ps_msg_assign assign;
        struct ps_msg_commit commit; /* and MEASURE */
        struct ps_msg_skip skip;
        struct ps_msg_pin pin;
        struct ps_msg_set_rate set_rate;
        struct ps_msg_pull pull;
        struct ps_msg_push push;
        struct ps_msg_push_end push_end;
        struct ps_msg_load load;
        struct ps_msg_lookup lookup;
        struct ps_msg_push_rows push_rows;
        struct ps_msg_table_state table_state;
        struct ps_msg_dump_rows dump_rows;
        struct ps_msg_load_rows load_rows;
        struct ps_msg_fetch_chunk fetch_chunk;
        struct ps_msg_fetch_shard fetch_shard;
        struct ps_msg_fetch_candidate fetch_candidate;
        struct ps_msg_fetch_checkpoint fetch_checkpoint;
        struct ps_msg_declare declare;
        struct ps_msg_ack ack;
        struct ps_msg_values values;
        struct ps_msg_row_page row_page;
        struct ps_msg_not_yet not_yet;
        struct ps_msg_declare_ack declare_ack;
    };
    struct ps_span body;

    /* Hints from the sender to its own transport, which are not sent. */
    bool has_more;       /* another message for this peer comes at once, so do not flush */
    bool is_body_stable; /* the body stays unchanged until ps_transport_flush, so do not copy it */
};

/* NULL if no message has that number. */
const char *ps_message_name(enum ps_message_type type);

/* Writes the head. Texts are cut at PS_MESSAGE_TEXT_MAX. */
void ps_message_put(struct ps_buffer *head, const struct ps_message *message);

/* Returns whether head and body make a message. Its enums and booleans are then in range; all other
 * fields are for the receiver to check. */
PS_MUST_CHECK bool ps_message_get(struct ps_message *message, struct ps_span head,
                                  struct ps_span body);

static inline struct ps_message ps_refusal(const char *reason)
{
    return (struct ps_message){PS_MSG_REFUSE, .refuse.reason = ps_text_span(reason)};
}

/* Floats as a body. fp32 stays where it is, and bf16 is written to `buffer`. */
struct ps_span ps_floats_pack(const float *values, size_t count, enum ps_precision precision,
                              uint8_t *buffer);

/* Returns how many floats the body held. The body may lie at `values` already. */
size_t ps_floats_unpack(float *values, struct ps_span body, enum ps_precision precision);

static inline size_t ps_precision_size(enum ps_precision precision)
{
    return precision == PS_BF16 ? sizeof(uint16_t) : sizeof(float);
}
