#include "backend/cuda/nccl_communicator.h"

#include <nccl.h>
#include <string.h>

static int check_result(ncclResult_t result, const char *function, struct ps_error *err)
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

static int open_nccl(struct ps_nccl *nccl, const struct ps_gpu_list *gpus, struct ps_error *err)
{
    ncclResult_t result = ncclCommInitAll(nccl->members, (int)gpus->count, gpus->numbers);
    nccl->count = result == ncclSuccess ? gpus->count : 0;
    return check_result(result, "ncclCommInitAll", err);
}

/* One thread drives all ranks, so outside a group the first call would wait for ever. */
static int add(struct ps_nccl *nccl, void *const *blocks, size_t count, const cudaStream_t *streams,
               struct ps_error *err)
{
    if (check_result(ncclGroupStart(), "ncclGroupStart", err) < 0)
        return -1;
    ncclResult_t result = ncclSuccess;
    for (size_t i = 0; i < nccl->count && result == ncclSuccess; i++)
        result = ncclReduce(blocks[i], blocks[i], count, ncclFloat32, ncclSum, 0, nccl->members[i],
                            streams[i]);
    ncclResult_t ending = ncclGroupEnd();
    return check_result(result == ncclSuccess ? ending : result, "ncclReduce", err);
}

static int check(struct ps_nccl *nccl, struct ps_error *err)
{
    for (size_t i = 0; i < nccl->count; i++) {
        ncclResult_t state = ncclSuccess;
        ncclResult_t result = ncclCommGetAsyncError(nccl->members[i], &state);
        if (check_result(result, "ncclCommGetAsyncError", err) < 0 ||
            check_result(state, "ncclReduce", err) < 0)
            return -1;
    }
    return 0;
}

static void close_nccl(struct ps_nccl *nccl, bool aborts)
{
    for (size_t i = 0; i < nccl->count; i++)
        (aborts ? ncclCommAbort : ncclCommDestroy)(nccl->members[i]);
}

const struct ps_nccl_api ps_nccl_module = {
    .version = version, .open = open_nccl, .add = add, .check = check, .close = close_nccl};
