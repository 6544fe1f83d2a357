/* What all calls share: the lock, the settings, faults and planned failures. */
#include "standin.h"

#include "base/random.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct settings settings;
_Thread_local int current_device;

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static const char *current_call = "exit";
static _Thread_local cudaError_t last_error;
static bool is_started, is_forked;
static uint64_t seed, draw_count;

static struct {
    char plan[64], call[64];
    long countdown;
    bool lasts, has_struck;
} failure;

static struct {
    char plan[64];
    int device;
    long countdown;
    bool has_struck, is_given_up;
} loss;

void fault(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "stand-in: %s: ", current_call);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    fflush(NULL);
    _exit(STANDIN_STATUS);
}

static const char *variable(const char *name, const char *otherwise)
{
    const char *text = getenv(name);
    return text && *text ? text : otherwise;
}

static long number_in(const char *text, const char *may_follow)
{
    char *end;
    long number = strtol(text, &end, 10);
    INSIST(end > text && number >= 0 && strchr(may_follow, *end), "`%s` is no setting", text);
    return number;
}

static void read_failure(const char *plan)
{
    if (strcmp(plan, failure.plan) == 0)
        return;
    const char *colon = strchr(plan, ':');
    snprintf(failure.plan, sizeof failure.plan, "%s", plan);
    snprintf(failure.call, sizeof failure.call, "%.*s", colon ? (int)(colon - plan) : 0, plan);
    failure.countdown = number_in(colon ? colon + 1 : plan, "+");
    failure.lasts = strchr(plan, '+');
    failure.has_struck = false;
}

static void read_loss(const char *plan)
{
    if (strcmp(plan, loss.plan) == 0)
        return;
    const char *colon = strchr(plan, ':');
    INSIST(colon, "`%s` is no setting", plan);
    snprintf(loss.plan, sizeof loss.plan, "%s", plan);
    loss.device = (int)number_in(plan, ":");
    loss.countdown = number_in(colon + 1, "");
    loss.has_struck = loss.is_given_up = false;
}

void read_settings(void)
{
    const char *count = variable("PS_STANDIN_DEVICES", "4"),
               *capability = variable("PS_STANDIN_CAPABILITY", "80"),
               *schedule = variable("PS_STANDIN_SCHEDULE", "lazy");
    settings.device_count = strcmp(count, "none") == 0 ? -1 : (int)number_in(count, "");
    INSIST(settings.device_count <= DEVICES_MAX, "there can be %d devices", DEVICES_MAX);
    for (size_t i = 0; i < DEVICES_MAX; i++) {
        settings.capabilities[i] = (int)number_in(capability, ",");
        const char *comma = strchr(capability, ',');
        capability = comma ? comma + 1 : capability;
    }
    settings.memory_size = (size_t)number_in(variable("PS_STANDIN_MEMORY_MIB", "4096"), "") << 20;
    settings.schedule = strcmp(schedule, "lazy") == 0 ? LAZY : RANDOM;
    if (strcmp(schedule, "eager") == 0)
        settings.schedule = EAGER;
    seed = settings.schedule == RANDOM ? (uint64_t)number_in(schedule, "") : settings.schedule;
    settings.drops_work = strcmp(variable("PS_STANDIN_WORK", "all"), "none") == 0;
    settings.lacks_cudnn_library = strcmp(variable("PS_STANDIN_ENGINES", "there"), "missing") == 0;
    settings.real_cudnn = variable("PS_STANDIN_CUDNN", NULL);
    read_failure(variable("PS_STANDIN_FAIL", "0"));
    read_loss(variable("PS_STANDIN_LOSE", "0:0"));
}

uint64_t draw(void)
{
    return ps_random_draw(seed, draw_count++);
}

static void note_fork(void)
{
    is_forked = true;
}

const char *enter(const char *call)
{
    /* A test that catches signals goes on after a kernel has crashed. */
    INSIST(pthread_mutex_lock(&lock) == 0, "the work that it ran has crashed");
    current_call = call;
    INSIST(!is_forked, "a forked child cannot use the CUDA that its parent has started");
    if (!is_started) {
        is_started = true;
        pthread_atfork(NULL, NULL, note_fork);
        read_settings();
    }
    return call;
}

void leave(const char *const *call)
{
    advance();
    expose(0);
    current_call = "exit";
    pthread_mutex_unlock(&lock);
}

void *work_new(size_t size, void (*run)(struct work *work))
{
    struct work *work = hold(object_new(WORK, size));
    object_end(work); /* it has no handle */
    work->call = current_call;
    work->run = run;
    return work;
}

bool is_lost(int device)
{
    return loss.has_struck && loss.device == device;
}

bool sums_are_stuck(void)
{
    return loss.has_struck && !loss.is_given_up;
}

void give_sums_up(void)
{
    loss.is_given_up = true;
}

/* A lost device can still be described and made current, and NCCL goes by its communicators. */
static bool meets_loss(void)
{
    if (strstr(current_call, "GetDevice") || strstr(current_call, "SetDevice"))
        return false;
    loss.has_struck |= --loss.countdown == 0;
    return is_lost(current_device) && !strstr(current_call, "nccl");
}

bool is_doomed(void)
{
    if (meets_loss())
        return true;
    size_t length = strcspn(current_call, "_"); /* headers add such as _v2 */
    bool is_named =
        strlen(failure.call) == length && memcmp(failure.call, current_call, length) == 0;
    /* A device that has failed can still be made current, to release what is on it. */
    if (!is_named && strcmp(current_call, "cudaSetDevice") == 0)
        return false;
    bool is_counted = is_named || !*failure.call;
    if (!(failure.has_struck && failure.lasts) && !(is_counted && --failure.countdown == 0))
        return false;
    failure.has_struck = true;
    /* After a failed wait nobody can know what is left to run. */
    finish_device(HOST);
    capture_spoil();
    return true;
}

cudaError_t remember(cudaError_t error)
{
    return error == cudaSuccess ? error : (last_error = error);
}

cudaError_t runtime_trouble(void)
{
    if (settings.device_count <= 0)
        return remember(settings.device_count ? cudaErrorInsufficientDriver : cudaErrorNoDevice);
    return remember(is_doomed() ? cudaErrorLaunchFailure : cudaSuccess);
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}
