/* Device and pinned memory, and copies.
 *
 * Each device has a range of addresses, which under the lazy schedule can be touched only while
 * that device runs. */
#include "standin.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define RANGE_SIZE ((size_t)64 << 30)
enum { ALIGNMENT = 256, FENCE_SIZE = 256, SHEET_SIZE = 8 << 20 };
enum { GARBAGE = 0xFF }; /* NaN, in fp32 and in bf16 */

/* ASan maps so many addresses that plain numbers would pass for the host's. */
#ifdef __SANITIZE_ADDRESS__
enum { MAPS_MUCH = true };
#else
enum { MAPS_MUCH = false };
#endif

struct block {
    struct object object;
    uint8_t *start;
    size_t size;
    struct block *next; /* by address */
};

static struct {
    uint8_t *start;
    size_t reached_size, used_size;
    struct block *blocks;
} ranges[DEVICES_MAX];

static struct block *pinned;
static unsigned exposed;

static void protect(unsigned devices)
{
    for (size_t i = 0; i < DEVICES_MAX; i++)
        if ((devices ^ exposed) >> i & 1 && ranges[i].reached_size > 0)
            INSIST(mprotect(ranges[i].start, ranges[i].reached_size,
                            devices >> i & 1 ? PROT_READ | PROT_WRITE : PROT_NONE) == 0,
                   "mprotect failed");
    exposed = devices;
}

/* It is slow, and a stray access does not depend on the schedule, so one of them guards. */
void expose(unsigned devices)
{
    protect(settings.schedule == LAZY ? devices : exposed | devices);
}

void scribble(void *start, size_t size)
{
    if (size > 0)
        memset(start, GARBAGE, size);
}

bool overlap(const void *a, size_t a_size, const void *b, size_t b_size)
{
    return (uintptr_t)a < (uintptr_t)b + b_size && (uintptr_t)b < (uintptr_t)a + a_size;
}

static int owner_of(const void *address)
{
    for (int i = 0; i < DEVICES_MAX; i++)
        if (ranges[i].start && overlap(address, 1, ranges[i].start, RANGE_SIZE))
            return i;
    return HOST;
}

bool is_device_address(const void *address)
{
    return owner_of(address) != HOST;
}

static struct block **blocks_of(int device)
{
    return device == HOST ? &pinned : &ranges[device].blocks;
}

static struct block *block_around(const void *start, size_t size)
{
    for (struct block *b = *blocks_of(owner_of(start)); b; b = b->next) {
        size_t offset = (uintptr_t)start - (uintptr_t)b->start;
        if (offset <= b->size && size <= b->size - offset)
            return b;
    }
    return NULL;
}

void work_uses(struct work *work, const void *start, size_t size, int device, const char *what)
{
    int owner = owner_of(start);
    INSIST(owner != HOST || device == HOST, "%s is not in device memory", what);
    INSIST(owner == device, "%s is in the memory of device %d", what, owner);
    struct block *block = block_around(start, size);
    INSIST(block, "the %zu bytes of %s are not within one %s", size, what,
           name_of(device == HOST ? PINNED_MEMORY : DEVICE_MEMORY));
    work_needs(work, block);
}

void work_may_use(struct work *work, const void *word)
{
    uintptr_t bits = (uintptr_t)word, page_size = (uintptr_t)getpagesize();
    unsigned char is_resident;
    if (is_device_address(word))
        work_uses(work, word, 0, current_device, "an argument");
    else if (block_around(word, 0))
        work_uses(work, word, 0, HOST, "an argument");
    else if (!MAPS_MUCH && bits >> 40 > 0 && bits >> 48 == 0)
        INSIST(mincore((char *)word - bits % page_size, 1, &is_resident) < 0,
               "an argument points into the host's pageable memory");
}

static uint8_t *end_of(const struct block *block)
{
    return block->start + ps_round_up(block->size + FENCE_SIZE, ALIGNMENT);
}

static void place(struct block *block, int device)
{
    if (!ranges[device].start)
        ranges[device].start =
            mmap(NULL, RANGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    INSIST(ranges[device].start != MAP_FAILED, "the host is out of addresses");
    struct block **link = &ranges[device].blocks;
    /* No better aligned than is promised. */
    block->start = ranges[device].start + ALIGNMENT;
    for (; *link && end_of(block) > (*link)->start; link = &(*link)->next)
        block->start = end_of(*link);
    block->next = *link;
    *link = block;
}

/* Changing the protection costs by the page, so it covers no more than is in use. */
static void fit_range(int device)
{
    protect(0);
    uint8_t *end = ranges[device].start;
    ranges[device].used_size = 0;
    for (const struct block *b = ranges[device].blocks; b; b = b->next) {
        end = end_of(b);
        ranges[device].used_size += b->size;
    }
    ranges[device].reached_size =
        ps_round_up((size_t)(end - ranges[device].start), (size_t)getpagesize());
}

static size_t free_size(void)
{
    return settings.memory_size - PS_MIN(ranges[current_device].used_size, settings.memory_size);
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    ENTER_RUNTIME();
    *free = free_size();
    *total = settings.memory_size;
    return cudaSuccess;
}

/* Workspaces are large and hardly touched, so their pages are copied only when written to. */
static void fill_with_garbage(uint8_t *start, size_t size)
{
    static int sheet = -1;
    size_t page_size = (size_t)getpagesize(), head_size = -(uintptr_t)start % page_size;
    if (size < 2 * SHEET_SIZE) {
        scribble(start, size);
        return;
    }
    if (sheet < 0) {
        void *bytes = memset(zeroed(SHEET_SIZE, 1), GARBAGE, SHEET_SIZE);
        sheet = memfd_create("garbage", MFD_CLOEXEC);
        INSIST(write(sheet, bytes, SHEET_SIZE) == SHEET_SIZE, "the host is out of memory");
        free(bytes);
    }
    scribble(start, head_size);
    for (start += head_size, size -= head_size; size >= page_size;) {
        size_t part_size = PS_MIN(size - size % page_size, SHEET_SIZE);
        void *part =
            mmap(start, part_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, sheet, 0);
        INSIST(part == start, "the host is out of memory");
        start += part_size;
        size -= part_size;
    }
    scribble(start, size);
}

cudaError_t cudaMalloc(void **start, size_t size)
{
    ENTER_RUNTIME();
    forbid_in_capture();
    if (size > free_size())
        return remember(cudaErrorMemoryAllocation);
    *start = NULL;
    if (size == 0)
        return cudaSuccess;
    struct block *block = object_new(DEVICE_MEMORY, sizeof *block);
    block->size = size;
    place(block, current_device);
    fit_range(current_device);
    expose(1U << current_device);
    ASAN_UNPOISON_MEMORY_REGION(block->start, size + FENCE_SIZE);
    fill_with_garbage(block->start, size + FENCE_SIZE);
    ASAN_POISON_MEMORY_REGION(block->start + size, FENCE_SIZE);
    *start = block->start;
    return cudaSuccess;
}

static struct block *take_block(void *start, int device)
{
    forbid_in_capture();
    finish_device(device);
    struct block **link = blocks_of(device);
    while (*link && (*link)->start != start)
        link = &(*link)->next;
    struct block *block = *link;
    INSIST(block, "%p is not allocated", start);
    *link = block->next;
    return block;
}

cudaError_t cudaFree(void *start)
{
    ENTER();
    if (!start)
        return cudaSuccess;
    int device = owner_of(start);
    INSIST(device != HOST, "%p is not in device memory", start);
    struct block *block = take_block(start, device);
    expose(1U << device);
    ASAN_UNPOISON_MEMORY_REGION(block->start + block->size, FENCE_SIZE);
    for (size_t i = 0; i < FENCE_SIZE; i++)
        INSIST(block->start[block->size + i] == GARBAGE, "something wrote beyond its end");
    object_end(block);
    fit_range(device);
    return cudaSuccess;
}

static void add_pinned(void *start, size_t size)
{
    struct block *block = object_new(PINNED_MEMORY, sizeof *block);
    *block = (struct block){block->object, start, size, pinned};
    pinned = block;
}

cudaError_t cudaHostRegister(void *start, size_t size, unsigned flags)
{
    ENTER_RUNTIME();
    forbid_in_capture();
    INSIST(flags == cudaHostRegisterPortable, "the memory must be portable, and no more");
    for (const struct block *b = pinned; b; b = b->next)
        INSIST(!overlap(start, size, b->start, b->size), "the memory is pinned already");
    add_pinned(start, size);
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *start)
{
    ENTER();
    object_end(take_block(start, HOST));
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **start, size_t size, unsigned flags)
{
    ENTER_RUNTIME();
    forbid_in_capture();
    INSIST(flags == cudaHostAllocPortable, "the memory must be portable, and no more");
    *start = NULL;
    if (size == 0)
        return cudaSuccess;
    if (posix_memalign(start, ALIGNMENT, size) != 0)
        return remember(cudaErrorMemoryAllocation);
    add_pinned(*start, size);
    scribble(*start, size);
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *start)
{
    ENTER();
    if (start)
        object_end(take_block(start, HOST));
    free(start);
    return cudaSuccess;
}

struct copy {
    struct work work;
    void *to;
    const void *from; /* or NULL, to fill with the byte */
    size_t size;
    int byte;
};

static void run_copy(struct work *work)
{
    const struct copy *c = (const struct copy *)work;
    if (c->from)
        memcpy(c->to, c->from, c->size);
    else
        memset(c->to, c->byte, c->size);
}

cudaError_t cudaMemsetAsync(void *to, int byte, size_t size, cudaStream_t handle)
{
    ENTER_RUNTIME();
    struct stream *stream = stream_find_here(handle);
    if (size == 0)
        return cudaSuccess;
    struct copy *c = work_new(sizeof *c, run_copy);
    *c = (struct copy){c->work, to, NULL, size, byte};
    work_uses(&c->work, to, size, current_device, "the destination");
    stream_submit(stream, &c->work);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t handle)
{
    ENTER_RUNTIME();
    struct stream *stream = stream_find_here(handle);
    if (size == 0)
        return cudaSuccess;
    bool is_found = kind == cudaMemcpyDefault,
         is_to_host = is_found ? !is_device_address(to) : kind == cudaMemcpyDeviceToHost,
         is_from_host = is_found ? !is_device_address(from) : kind == cudaMemcpyHostToDevice;
    INSIST(!overlap(to, size, from, size), "the source and the destination overlap");
    struct copy *c = work_new(sizeof *c, run_copy);
    *c = (struct copy){c->work, to, from, size};
    work_uses(&c->work, to, size, is_to_host ? HOST : current_device, "the destination");
    work_uses(&c->work, from, size, is_from_host ? HOST : current_device, "the source");
    stream_submit(stream, &c->work);
    return cudaSuccess;
}
