#include "net/fast_gcm.h"

#include "os/install_paths.h"
#include "os/secret_memory.h"

#include <pthread.h>

static const struct ps_fast_gcm *loaded;

static void load(void)
{
    /* The registers may hold a key, and the dynamic linker saves them deep in the stack. */
    ps_secret_erase_traces(1);
    struct ps_error ignored;
    const struct ps_fast_gcm *module = ps_install_load_module("ipsec_mb", "ps_ipsec_mb", &ignored);
    if (module && module->start())
        loaded = module;
}

const struct ps_fast_gcm *ps_fast_gcm_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return loaded;
}
