#include "launch/staff.h"

#include "launch/local.h"
#include "os/home.h"
#include "os/pool.h"
#include "os/process.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static int add_word(struct ps_staff *s, const char *word, struct ps_error *err)
{
    return word ? ps_texts_add(&s->command, &s->arena, word, err) : -1;
}

/* They need no deadline, as they die with us. */
static int make_command(struct ps_staff *s, const char *address, struct ps_error *err)
{
    const struct ps_staff_terms *t = &s->terms;
    struct ps_arena *arena = &s->arena;
    size_t share = ps_core_count() / t->count;
    size_t thread_count = t->thread_count ? t->thread_count : PS_MAX(share, 1);
    const char *const words[] = {
        ps_home_tool(arena, "ps-work", err),
        "--quiet",
        "--wait=forever",
        ps_arena_print(arena, err, "--key-file=/proc/self/fd/%d", s->key),
        ps_arena_print(arena, err, "--connect=%s", address),
        ps_arena_print(arena, err, "--threads=%zu", thread_count),
    };
    for (size_t i = 0; i < PS_COUNT_OF(words); i++)
        if (add_word(s, words[i], err) < 0)
            return -1;
    for (size_t i = 0; i < t->options.count; i++) {
        const struct ps_setting *option = &t->options.items[i];
        if (add_word(s, ps_arena_print(arena, err, "--%s=%s", option->key, option->value), err) < 0)
            return -1;
    }
    return ps_texts_add(&s->command, arena, NULL, err);
}

static int start(struct ps_staff *s, pid_t *place, struct ps_error *err)
{
    pid_t pid = ps_process_start(s->command.items, (const int[]){s->key, -1}, err);
    *place = PS_MAX(pid, 0);
    return pid < 0 ? -1 : 0;
}

int ps_staff_start(struct ps_staff *s, struct ps_staff_terms terms, const char *address,
                   struct ps_error *err)
{
    s->terms = terms;
    if (terms.count == 0)
        return 0;
    if (!(s->pids = ps_arena_allocate(&s->arena, terms.count, sizeof *s->pids, err)) ||
        (s->key = ps_local_share_key(terms.key, err)) < 0 || make_command(s, address, err) < 0)
        return -1;
    for (size_t i = 0; i < terms.count; i++)
        if (start(s, &s->pids[i], err) < 0)
            return -1;
    return 0;
}

static bool has_just_ended(pid_t *pid, int *wait_status)
{
    if (*pid == 0 || waitpid(*pid, wait_status, WNOHANG) == 0)
        return false;
    *pid = 0;
    return true;
}

int ps_staff_look_after(struct ps_staff *s, struct ps_error *err)
{
    for (size_t i = 0; s->pids && i < s->terms.count; i++) {
        int status = 0;
        if (!has_just_ended(&s->pids[i], &status))
            continue;
        int number = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
        if (!WIFSIGNALED(status) && number != SIGTERM)
            return ps_fail(err, "a worker ended with status %d", WEXITSTATUS(status));
        if (s->restart_count == s->terms.restart_count)
            return ps_fail(err, "a worker died of SIG%s, after %zu restarts (--restarts)",
                           sigabbrev_np(number), s->restart_count);
        s->restart_count++;
        ps_log_say(s->terms.log, PS_LOG_WARNING, "a worker died of SIG%s; starting it again",
                   sigabbrev_np(number));
        if (start(s, &s->pids[i], err) < 0)
            return -1;
    }
    return 0;
}

bool ps_staff_is_gone(struct ps_staff *s)
{
    bool is_gone = true;
    for (size_t i = 0; s->pids && i < s->terms.count; i++)
        is_gone &= s->pids[i] == 0 || has_just_ended(&s->pids[i], &(int){0});
    return is_gone;
}

void ps_staff_close(struct ps_staff *s)
{
    for (size_t i = 0; s->pids && i < s->terms.count; i++)
        if (s->pids[i] > 0 && kill(s->pids[i], SIGKILL) == 0)
            waitpid(s->pids[i], NULL, 0);
    if (s->pids && s->key >= 0)
        close(s->key);
    ps_arena_free(&s->arena);
}
