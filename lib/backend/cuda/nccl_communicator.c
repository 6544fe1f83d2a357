#include "backend/cuda/nccl_communicator.h"

#include <nccl.h>
#include <stdlib.h>
#include <string.h>

struct ps_team {
    size_t count;
    ncclComm_t members[PS_GPUS_MAX];
};

static int judge(ncclResult_t result, const char *function, struct ps_error *err)
{
    if (result == ncclSuccess)
        return 0;
    /* The result is only a kind, such as "unhandled system error" for a full /dev/shm. */
    const char *detail = ncclGetLastError(NULL);
    int length = (int)strcspn(detail, "\n");
    ps_error_set(err, PS_ERROR_DEVICE, "%s: %s%s%.*s", function, ncclGetErrorString(result),
                 length ? ": " : "", length, detail);
    return -1;
}

static int version(void)
{
    int number = 0;
    ncclGetVersion(&number);
    return number;
}

static struct ps_team *open_team(const struct ps_gpu_list *gpus, struct ps_error *err)
{
    struct ps_team *team = ps_allocate(1, sizeof *team, err);
    if (!team)
        return NULL;
    team->count = gpus->count;
    if (judge(ncclCommInitAll(team->members, (int)gpus->count, gpus->numbers), "ncclCommInitAll",
              err) == 0)
        return team;
    free(team);
    return NULL;
}

/* One thread drives all ranks, so outside a group the first call would wait for ever. */
static int add(struct ps_team *team, void *const *blocks, size_t count, const cudaStream_t *streams,
               struct ps_error *err)
{
    if (judge(ncclGroupStart(), "ncclGroupStart", err) < 0)
        return -1;
    ncclResult_t result = ncclSuccess;
    for (size_t i = 0; i < team->count && result == ncclSuccess; i++)
        result = ncclReduce(blocks[i], blocks[i], count, ncclFloat32, ncclSum, 0, team->members[i],
                            streams[i]);
    ncclResult_t ending = ncclGroupEnd();
    return judge(result == ncclSuccess ? ending : result, "ncclReduce", err);
}

static int check(struct ps_team *team, struct ps_error *err)
{
    for (size_t i = 0; i < team->count; i++) {
        ncclResult_t state = ncclSuccess;
        ncclResult_t result = ncclCommGetAsyncError(team->members[i], &state);
        if (judge(result, "ncclCommGetAsyncError", err) < 0 || judge(state, "ncclReduce", err) < 0)
            return -1;
    }
    return 0;
}

static void close_team(struct ps_team *team, bool aborts)
{
    for (size_t i = 0; i < team->count; i++)
        (aborts ? ncclCommAbort : ncclCommDestroy)(team->members[i]);
    free(team);
}

const struct ps_team_module ps_nccl_team = {
    .version = version, .open = open_team, .add = add, .check = check, .close = close_team};
