/* The messages between roles, and their codec. pskit-protocol(7) tells the conversations. */
#pragma once

#include "base/bytes.h"
#include "tensor/bf16.h"

/* Which part of a ps-serve process a connection is for. The numbers go over the wire, as do all
 * in this file. */
enum ps_service { PS_SERVICE_COORDINATOR, PS_SERVICE_STORE, PS_SERVICE_DATA };

enum ps_role {
    PS_ROLE_WORKER,
    PS_ROLE_EVALUATOR,
    PS_ROLE_SERVER,
    PS_ROLE_FIRST_SERVER,
    PS_ROLE_COUNT
};

enum ps_reading {
    PS_READ_LATEST,  /* whatever the server holds */
    PS_READ_VERSION, /* that version, once it is there; refused if it has passed */
    PS_READ_PINNED,
    PS_READ_AT_LEISURE, /* pinned too, but training goes first */
};

enum ps_task_outcome {
    PS_TASK_DONE,
    PS_TASK_OVERTAKEN, /* its version has passed, so another worker has done it */
    PS_TASK_FAILED,
    PS_TASK_ONGOING, /* an evaluation task has reached another batch */
};

enum ps_job_outcome {
    PS_END_DONE,
    PS_END_FAILED,
    PS_END_GAVE_UP, /* on a peer or a device, so another start may succeed */
};

enum ps_control { PS_CONTROL_STATUS, PS_CONTROL_SAVE, PS_CONTROL_STOP };

enum ps_data_set { PS_DATA_TRAIN, PS_DATA_VALID, PS_DATA_SET_COUNT };

/* The codes of a PS_FETCH that follow those of the data sets. */
enum ps_fetch {
    PS_FETCH_CHECKPOINT = PS_DATA_SET_COUNT, /* from ps-eval; see eval/data_service.h */
    PS_FETCH_STATE,                          /* from server 0; see rpc/checkpoint_pull.h */
};
_Static_assert(PS_FETCH_CHECKPOINT == 2 && PS_FETCH_STATE == 3, "pskit-protocol(7) has these");

/* Each is followed by the fields that it carries. */
enum ps_message_type {
    /* To the coordinator. */
    PS_JOIN = 1, /* code: role; precision: the lowest that it computes in; text: name; body: a
                    worker's fingerprint, or a server's address; wanted: 1 for a PS_LAST */
    PS_PING,     /* body: nothing, or the u64 figures of proto/heartbeat_stats.h */
    PS_LEAVE,    /* text: why */
    PS_RETIRE,   /* it has been told to stop, and does when the coordinator closes */
    PS_STARVING, /* its gradient keeps being too stale */
    PS_READY,    /* generation */
    PS_REPORT,   /* attempt; code: outcome; text: why it failed; count: staleness; offset: refusals;
                    body: metrics */
    PS_MEASURED, /* generation; body: the exact sum of squares */
    PS_PINNED,   /* generation */
    PS_FULL,     /* text: which table has outgrown its memory */

    PS_KEPT, /* it is done with the PS_LAST */

    /* From the coordinator. */
    PS_PONG,
    PS_END,     /* code: the job's outcome; text: why it failed */
    PS_WELCOME, /* generation; body: the servers' addresses, then the job */
    PS_TRAIN,   /* attempt, version, batch; count of batches, each the follower of the last;
                   scale: as in PS_RATE */
    PS_SCORE,   /* attempt, version; offset and count of records */
    PS_ASSIGN,  /* generation; offset: the server's number; count of servers; body: the job */
    PS_START,   /* version */
    PS_MEASURE, /* version; body: a stream's count of records, and the attempt for each slot */
    PS_COMMIT,  /* version; scale; body: likewise */
    PS_SKIP,    /* batch */
    PS_PIN,     /* version; count of pins to add */
    PS_UNPIN,   /* version */
    PS_RATE,    /* scale: of the learning rate, from now on */

    PS_LAST, /* version: the job is done, and the servers stay for a last pull */

    /* To a store or the data service. Each gets one reply, in order. */
    PS_PULL, /* generation, version; code: reading; plane; offset and count of floats; precision;
                scale: how many versions to look ahead */
    PS_PUSH, /* generation, attempt, batch, offset, precision; body: floats */
    PS_PUSH_END, /* a PS_PUSH with the last floats; version that was pulled; plane: how many
                    PS_PUSH_ROWS came; count: staleness. If any floats are wanted, it is also a
                    PS_PULL of that many of the latest, with its scale, and gets both replies */
    PS_LOAD,     /* generation, plane, offset; body: floats */
    PS_LOOKUP, /* generation, version; code: reading; plane: table; count: 1 in training; precision;
                  body: keys */
    PS_PUSH_ROWS, /* generation, attempt, batch; plane: table; offset: how many came before it;
                     precision; body: keys, sightings and gradients */
    PS_TABLE,     /* generation, version; code: reading; plane: table. It gets the table's state */
    PS_DUMP,      /* likewise; offset: the first hash; count: the oldest stamp. It gets a page of
                     entries, with their last hash for a version */
    PS_LOAD_ROWS, /* generation; plane: table; scale and count: its decay; body: a page of entries
                   */
    PS_FETCH,     /* code: data set; offset: chunk; attempt: the data set's digest. Or the code is a
                     ps_fetch. For ps-shard serve, see rpc/remote_shards.h */

    PS_DECLARE, /* offset; count: the size of all; body: a piece. See runtime/tensor_declaration.h
                 */

    /* Their replies. */
    PS_ACK,    /* count: staleness */
    PS_VALUES, /* version; body: floats, or a chunk's zstd frame */
    PS_REFUSE, /* text: why */

    /* To the coordinator, from one who is no role. See rpc/control_client.h. */
    PS_CONTROL, /* code: the control; version: for a save */

    /* From the coordinator. Like a PS_TRAIN of a pinned version, but nothing is pushed. */
    PS_CHECK, /* attempt, version, batch; count of records */
    PS_MESSAGE_TYPE_COUNT,
};

enum { PS_MESSAGE_TEXT_MAX = 2048, PS_MESSAGE_FLOATS_MAX = 1 << 16 };

/* What is sent at once. The simulator takes small pieces, so that its few floats make many. */
#ifndef PS_PIECE_FLOATS
#define PS_PIECE_FLOATS PS_MESSAGE_FLOATS_MAX
#endif

/* It owns nothing. A generation is one assignment of slices to servers; when a server is lost the
 * next begins, and all that carries the old number is refused. */
struct ps_message {
    enum ps_message_type type;
    uint64_t generation, attempt, version, batch, code, plane, offset, count, precision, wanted;
    double scale;
    struct ps_span text, body;

    /* Hints from the sender to its own port. */
    bool is_followed; /* another for that peer comes at once */
    bool is_lasting;  /* the body holds until ps_port_settle */
};

const char *ps_message_name(enum ps_message_type type);

/* Writes all but the body. */
void ps_message_put(struct ps_buffer *head, const struct ps_message *message);

/* Returns whether head and body make a message. Fields that it does not carry are 0. */
PS_MUST_CHECK bool ps_message_get(struct ps_message *message, struct ps_span head,
                                  struct ps_span body);

/* Floats as a body. bf16 is written to `room`. */
struct ps_span ps_floats_pack(const float *values, size_t count, uint64_t precision, uint8_t *room);

/* Returns how many floats the body held. It may lie where they belong already. */
size_t ps_floats_unpack(float *values, struct ps_span body, uint64_t precision);

static inline size_t ps_precision_size(uint64_t precision)
{
    return precision == PS_BF16 ? sizeof(uint16_t) : sizeof(float);
}
