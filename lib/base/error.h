/* Error reporting. The library neither prints nor exits, so an error is a sentence and a kind.
 *
 * A function that can fail returns -1 or NULL and fills the caller's ps_error. Each caller that
 * knows more, such as the file or the peer, adds that as a prefix. */
#pragma once

#include "base/compiler.h"
#include "ps.h"

PS_PRINTF(3, 4)
void ps_error_set(struct ps_error *err, enum ps_error_kind kind, const char *format, ...);

/* Ends the message with errno's description. */
PS_PRINTF(2, 3) void ps_error_set_errno(struct ps_error *err, const char *format, ...);

/* Puts "prefix: " in front. */
PS_PRINTF(2, 3) void ps_error_prefix(struct ps_error *err, const char *format, ...);

PS_PRINTF(2, 3) void ps_error_append(struct ps_error *err, const char *format, ...);

/* Says that the --wait timeout has expired, and then the cause. An argument may be err->text. */
PS_PRINTF(3, 4)
void ps_error_set_timeout(struct ps_error *err, double wait_ms, const char *format, ...);

/* Kubeflow and our Slurm script retry only a status above 128. No signal gives these two, and
 * neither does systemd or ssh. */
enum {
    PS_EXIT_UNAVAILABLE = 198, /* a peer or a GPU is missing: try later, or on another machine */
    PS_EXIT_FAULT = 199,       /* a worker has hung, or its GPU has failed: start it again */
};

/* Whether the error lies with the worker and not with its task, so that the worker should exit
 * without reporting the task as failed. */
static inline bool ps_error_is_worker_fault(const struct ps_error *err)
{
    return err->kind == PS_ERROR_PASSING || err->kind == PS_ERROR_DEVICE;
}

/* Each of these evaluates to -1, for `return ps_fail(err, ...)`. */
#define ps_fail(err, ...) (ps_error_set(err, PS_ERROR_FAILED, __VA_ARGS__), -1)
#define ps_fail_usage(err, ...) (ps_error_set(err, PS_ERROR_USAGE, __VA_ARGS__), -1)
#define ps_fail_transient(err, ...) (ps_error_set(err, PS_ERROR_PASSING, __VA_ARGS__), -1)
#define ps_fail_timeout(err, ...) (ps_error_set_timeout(err, __VA_ARGS__), -1)
#define ps_fail_damaged(err, ...) (ps_error_set(err, PS_ERROR_DAMAGED, __VA_ARGS__), -1)
#define ps_fail_errno(err, ...) (ps_error_set_errno(err, __VA_ARGS__), -1)
#define ps_fail_prefix(err, ...) (ps_error_prefix(err, __VA_ARGS__), -1)
