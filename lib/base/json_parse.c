#include "base/json_parse.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* jansson's allocator takes no context. */
static _Thread_local bool has_run_out;

static void *allocate(size_t size)
{
    void *memory = malloc(size);
    if (!memory)
        has_run_out = true;
    return memory;
}

static void install_allocator(void)
{
    json_set_alloc_funcs(allocate, free);
}

json_t *ps_json_parse(struct ps_span text, size_t flags, json_error_t *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_allocator);
    has_run_out = false;
    json_t *value = json_loadb((const char *)text.data, text.size, flags, error);
    if (!has_run_out)
        return value;
    json_decref(value);
    if (error)
        snprintf(error->text, sizeof error->text, "out of memory");
    errno = ENOMEM;
    return NULL;
}
