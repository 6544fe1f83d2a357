#include "api/locale_and_env.h"

#include <pthread.h>
#include <stdlib.h>

locale_t ps_c_locale_enter(void)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : (locale_t)0;
}

void ps_c_locale_leave(locale_t before)
{
    if (before)
        freelocale(uselocale(before));
}

/* Loading the module sets these variables. Left set, they would also rule an OpenBLAS that the host
 * program or its children load later. */
static const struct ps_backend *load_cpu(struct ps_error *err)
{
    static const char *const names[] = {"OPENBLAS_NUM_THREADS", "OPENBLAS_CORETYPE"};
    const char *values[PS_COUNT_OF(names)];
    struct ps_arena arena = {0};
    bool are_saved = true;
    for (size_t i = 0; i < PS_COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        values[i] = value ? ps_arena_print(&arena, err, "%s", value) : NULL;
        are_saved = are_saved && (!value || values[i]);
    }
    const struct ps_backend *backend = are_saved ? ps_backend_find("cpu", err) : NULL;
    for (size_t i = 0; are_saved && i < PS_COUNT_OF(names); i++)
        (void)(values[i] ? setenv(names[i], values[i], 1) : unsetenv(names[i]));
    ps_arena_free(&arena);
    return backend;
}

const struct ps_backend *ps_backend_find_keeping_env(const char *device, struct ps_error *err)
{
    /* A module is loaded once for a process, so only the first call touches the environment. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static const struct ps_backend *cpu;
    if (strcmp(device, "cpu") != 0)
        return ps_backend_find(device, err);
    pthread_mutex_lock(&lock);
    if (!cpu)
        cpu = load_cpu(err);
    const struct ps_backend *backend = cpu;
    pthread_mutex_unlock(&lock);
    return backend;
}
