/* ps_snapshot_pull: downloads a running job's checkpoint to a temporary file, and loads it. */
#include "api/argument_check.h"
#include "base/address.h"
#include "rpc/checkpoint_pull.h"

#include <stdio.h>

enum { TIMEOUT_MS = 60000 };

struct ps_snapshot *ps_snapshot_pull(const char *address, const char *key_file, double wait_seconds,
                                     struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (!(wait_seconds > 0)) {
        ps_error_set(err, PS_ERROR_USAGE, "the wait must be above 0 seconds, not %g", wait_seconds);
        return NULL;
    }
    struct ps_file copy;
    if (PS_IS_NULL(address, err) ||
        ps_address_split(&(struct ps_address_parts){0}, address, err) < 0 ||
        ps_file_open_temporary(&copy, err) < 0)
        return NULL;
    char name[sizeof "/proc/self/fd/-2147483648"];
    snprintf(name, sizeof name, "/proc/self/fd/%d", copy.descriptor);
    double wait_ms = wait_seconds * 1e3;
    struct ps_shared_key key = {0};
    struct ps_blocking_client_config config = {&key, address, PS_MIN(wait_ms, TIMEOUT_MS)};
    bool is_pulled = ps_shared_key_load(&key, key_file, &ps_log_null, err) == 0 &&
                     ps_checkpoint_pull(&copy, config, wait_ms, NULL, err) == 0;
    ps_shared_key_free(&key);
    struct ps_snapshot *snapshot = is_pulled ? ps_snapshot_open(name, err) : NULL;
    if (is_pulled && !snapshot)
        ps_error_prefix(err, "the checkpoint from %s", address);
    ps_file_close(&copy);
    return snapshot;
}
