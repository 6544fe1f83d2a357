/* A stand-in for the CUDA runtime, cuBLAS, cuDNN and NCCL, for tests on machines without a GPU.
 *
 * It has the calls that the back end makes, and computes with plain loops. It takes every liberty
 * that NVIDIA's documents allow, and a call that breaks one of their preconditions ends the process
 * with a message and STANDIN_STATUS. So does whatever is not released at exit.
 *
 * These are read again whenever devices are counted or a stream is made:
 *
 *   PS_STANDIN_DEVICES     how many there are (4), or `none` for no driver
 *   PS_STANDIN_CAPABILITY  ten times the compute capability (80); a list gives each device's
 *   PS_STANDIN_MEMORY_MIB  of each device (4096)
 *   PS_STANDIN_SCHEDULE    `lazy` (the default), `eager` or a seed; see stream.c
 *   PS_STANDIN_WORK        with `none`, the devices compute and copy nothing, and so take no time
 *   PS_STANDIN_FAIL        `N` or `CALL:N` fails the Nth call from now; `N+` all later ones too
 *   PS_STANDIN_LOSE        `D:N` has device D alone fail for good, at the Nth call from now
 *   PS_STANDIN_CUDNN       the real libcudnn, which then judges descriptors and offers the engines
 *   PS_STANDIN_ENGINES     with `missing`, cuDNN cannot load its library of engines
 *
 * One lock covers all of it. */
#pragma once

#include "base/compiler.h"

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { STANDIN_STATUS = 86, DEVICES_MAX = 8, HOST = -1, NEEDS_MAX = 32 };

/* call.c */

enum schedule { LAZY, EAGER, RANDOM };

struct settings {
    int device_count; /* negative without a driver */
    int capabilities[DEVICES_MAX];
    size_t memory_size;
    enum schedule schedule;
    bool drops_work, lacks_cudnn_library;
    const char *real_cudnn;
};

extern struct settings settings;
extern _Thread_local int current_device;

void read_settings(void);
uint64_t draw(void);

_Noreturn void fault(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define INSIST(condition, ...) ((condition) ? (void)0 : fault(__VA_ARGS__))

/* Opens each call, and holds the lock until it returns. */
#define ENTER() __attribute__((cleanup(leave), unused)) const char *call_ = enter(__func__)
const char *enter(const char *call);
void leave(const char *const *call);

/* A lost device drops its work, and sums wait for it until their communicator is aborted. */
bool is_lost(int device);
bool sums_are_stuck(void);
void give_sums_up(void);

/* Whether the settings have this call fail. Calls that release something do not ask. */
bool is_doomed(void);
/* What a runtime call must fail with, if anything. */
cudaError_t runtime_trouble(void);
cudaError_t remember(cudaError_t error);

#define ENTER_RUNTIME()                                                                            \
    ENTER();                                                                                       \
    cudaError_t trouble_ = runtime_trouble();                                                      \
    if (trouble_ != cudaSuccess)                                                                   \
    return trouble_

/* object.c */

enum kind {
    DEVICE_MEMORY,
    PINNED_MEMORY,
    STREAM,
    EVENT,
    GRAPH,
    EXECUTABLE,
    LIBRARY,
    BLAS_HANDLE,
    DNN_HANDLE,
    DESCRIPTOR,
    COMMUNICATOR,
    WORK,
    KIND_COUNT,
};

/* The head of all that a handle points to. Its memory lasts while it is alive or held. */
struct object {
    enum kind kind;
    int device;
    bool is_alive;
    size_t hold_count;
    void (*clear)(void *object); /* or NULL */
};

void *zeroed(size_t count, size_t size);
void *object_new(enum kind kind, size_t size);
void *object_find(enum kind kind, const void *handle);
/* It must also be the current device's. */
void *object_find_here(enum kind kind, const void *handle);
void object_end(void *object);
/* For a library's handle. Neither may be captured, and the second waits for the device. */
void *handle_new(enum kind kind, size_t size);
void handle_end(enum kind kind, const void *handle);
void *hold(void *object);
void let_go(void *object);
const char *name_of(enum kind kind);

/* stream.c */

/* The head of something that a device does later. */
struct work {
    struct object object;
    const char *call;
    void (*run)(struct work *work);
    struct object *needs[NEEDS_MAX]; /* they must be alive when it runs */
    size_t need_count;
    struct stream *parties[DEVICES_MAX]; /* a collective runs once it heads all of these */
    size_t party_count;
};

struct stream {
    struct object object;
    struct task *first, *last;
    uint64_t queued_count, needed_count, done_count;
    struct stream *next_busy;
    struct graph *capture;
};

void *work_new(size_t size, void (*run)(struct work *work));
void work_needs(struct work *work, void *object);
struct stream *stream_find_here(cudaStream_t handle);
void stream_append(struct stream *stream, struct work *work);
/* Appends or captures the work, and gives it up. */
void stream_submit(struct stream *stream, struct work *work);
void stream_await(struct stream *stream, struct stream *other, uint64_t count);
/* Runs that many of its tasks. The first says whether it could, and the second insists. */
bool stream_try_finish(struct stream *stream, uint64_t count);
void stream_finish(struct stream *stream, uint64_t count);
/* HOST stands for all. */
void finish_device(int device);
/* Runs what the schedule runs unasked. */
void advance(void);
bool is_backwards(void);

/* capture.c */

void capture_add(struct graph *graph, struct work *work);
void capture_spoil(void);
void forbid_in_capture(void);

/* memory.c */

/* The range must lie in one allocation of that device, which the work then needs. */
void work_uses(struct work *work, const void *start, size_t size, int device, const char *what);
/* For a word of unknown type among a kernel's arguments. */
void work_may_use(struct work *work, const void *word);
bool is_device_address(const void *address);
bool overlap(const void *a, size_t a_size, const void *b, size_t b_size);
/* Makes the memory of just these devices accessible; bit i stands for device i. */
void expose(unsigned devices);
void scribble(void *start, size_t size);

/* arithmetic.c */

enum rounding { EXACT, TO_TF32, TO_BF16 };

void round_floats(float *values, size_t count, enum rounding rounding);
/* The caller frees the floats. */
float *load_floats(const void *from, size_t count, bool is_bf16, enum rounding rounding);
void store_floats(void *to, const float *from, size_t count, bool is_bf16);

float dot(const float *a, const float *b, size_t count);
void add_scaled(float *to, const float *from, float factor, size_t count);

#pragma GCC visibility pop
