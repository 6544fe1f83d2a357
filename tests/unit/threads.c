#include "check.h"

#include "base/random.h"
#include "os/atomic_file.h"
#include "os/thread.h"
#include "os/thread_pool.h"
#include "os/thread_spin.h"

#include <dlfcn.h>
#include <unistd.h>

enum { THREAD_COUNT = 4, TASKS_MAX = 40 };

struct counts {
    unsigned runs[TASKS_MAX];
    atomic_bool is_running[THREAD_COUNT];
    atomic_bool has_shared_a_thread;
};

static void count_run(void *context, size_t task, size_t thread)
{
    struct counts *c = context;
    if (atomic_exchange(&c->is_running[thread], true))
        c->has_shared_a_thread = true;
    c->runs[task]++;
    if (task % 16 == 15)
        sched_yield();
    c->is_running[thread] = false;
}

static void each_task_runs_once_before_its_loop_returns(void **state)
{
    struct ps_error err;
    for (size_t thread_count = 1; thread_count <= THREAD_COUNT; thread_count++) {
        struct ps_thread_pool *pool = ps_thread_pool_new(thread_count, &err);
        require(pool);
        struct ps_parallel_for threads = ps_thread_pool_parallel_for(pool);
        assert_int_equal(threads.thread_count, thread_count);
        for (uint64_t loop = 0; loop < 300; loop++) {
            struct counts c = {0};
            size_t task_count = ps_random_draw(thread_count, loop) % (TASKS_MAX + 1);
            ps_parallel_for_run(threads, task_count, count_run, &c);
            for (size_t i = 0; i < TASKS_MAX; i++)
                assert_int_equal(c.runs[i], i < task_count);
            assert_false(c.has_shared_a_thread);
        }
        ps_thread_pool_free(pool);
    }
    assert_int_equal(ps_thread_pool_parallel_for(NULL).thread_count, 1);
}

/* While the gate is shut, a new thread gets no processor time, as on an overloaded machine. */
static struct {
    bool is_shut;
    sem_t opened;
    void *(*run)(void *argument);
} gate;

static void *pass_gate(void *argument)
{
    sem_wait(&gate.opened);
    return gate.run(argument);
}

/* It takes the place of the C library's. */
__attribute__((visibility("default"))) int pthread_create(pthread_t *newthread,
                                                          const pthread_attr_t *attr,
                                                          void *(*start_routine)(void *), void *arg)
{
    int (*real)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_create");
    gate.run = start_routine;
    return real(newthread, attr, gate.is_shut ? pass_gate : start_routine, arg);
}

static void meet(void *barrier, size_t task, size_t thread)
{
    pthread_barrier_wait(barrier);
}

static void a_loop_does_not_wait_for_a_thread_that_has_no_task(void **state)
{
    struct ps_error err;
    struct counts c = {0};
    sem_init(&gate.opened, 0, 0);
    gate.is_shut = true;
    struct ps_thread_pool *pool = ps_thread_pool_new(2, &err);
    gate.is_shut = false;
    require(pool);
    ps_thread_pool_run(pool, TASKS_MAX, count_run, &c);
    ps_thread_pool_run(pool, TASKS_MAX, count_run, &c);
    for (size_t i = 0; i < TASKS_MAX; i++)
        assert_int_equal(c.runs[i], 2);

    /* The late thread joins later loops: these end only if both tasks run at once. */
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    sem_post(&gate.opened);
    for (int i = 0; i < 20; i++)
        ps_thread_pool_run(pool, 2, meet, &barrier);
    ps_thread_pool_free(pool);
    pthread_barrier_destroy(&barrier);
}

static void set_runnable_count(const char *path, long count)
{
    FILE *file = fopen(path, "we");
    require(file);
    fprintf(file, "99.50 0.18 0.12 %ld/9999 11206\n", count);
    fclose(file);
}

static void threads_spin_only_while_each_runnable_thread_has_a_core(void **state)
{
    struct ps_error err;
    struct ps_spin_policy policy;
    char root[] = "load-XXXXXX", folder[32], path[48];
    require(mkdtemp(root));
    ps_spin_policy_open(&policy, root);
    assert_true(ps_spin_policy_allows(&policy, 0));
    ps_spin_policy_close(&policy);

    snprintf(folder, sizeof folder, "%s/proc", root);
    snprintf(path, sizeof path, "%s/loadavg", folder);
    assert_succeeds(ps_folder_make(folder, &err));
    long core_count = sysconf(_SC_NPROCESSORS_ONLN);
    set_runnable_count(path, core_count);
    ps_spin_policy_open(&policy, root);
    assert_true(ps_spin_policy_allows(&policy, 0));
    set_runnable_count(path, core_count + 1);
    assert_false(ps_spin_policy_allows(&policy, 1));
    set_runnable_count(path, 1);
    assert_false(ps_spin_policy_allows(&policy, 2));
    assert_true(ps_spin_policy_allows(&policy, 10));
    ps_spin_policy_close(&policy);
    require(remove(path) == 0 && remove(folder) == 0 && remove(root) == 0);
}

RUN_TESTS(TEST(each_task_runs_once_before_its_loop_returns),
          TEST(a_loop_does_not_wait_for_a_thread_that_has_no_task),
          TEST(threads_spin_only_while_each_runnable_thread_has_a_core))
