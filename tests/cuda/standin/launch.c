/* Our kernels: looked up in the real fat binary, and run from the host's build of their source. */
#include "standin.h"

#include "backend/cuda/kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

/* Padding may hold anything, and must not be taken for a pointer. */
#if __has_builtin(__builtin_clear_padding)
#define CLEAR_PADDING(pointer) (__builtin_clear_padding(pointer), true)
#else
#define CLEAR_PADDING(pointer) false
#endif

#define DEFINE_CLEARING(name, kind)                                                                \
    static bool clear_##name(void *arguments)                                                      \
    {                                                                                              \
        return CLEAR_PADDING((struct ps_##kind##_arguments *)arguments);                           \
    }
PS_CUDA_KERNELS(DEFINE_CLEARING)

static const struct kernel {
    const char *name;
    size_t size;
    void (*run)(const void *arguments, struct ps_thread_block block);
    bool (*clear_padding)(void *arguments);
} kernels[] = {
#define LIST(name, kind)                                                                           \
    {"ps_kernel_" #name, sizeof(struct ps_##kind##_arguments), ps_kernel_##name, clear_##name},
    PS_CUDA_KERNELS(LIST)};

/* As nvcc writes them. */
struct fat_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
};

struct image_header {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t packed_size, unused[2], capability;
    uint64_t more_unused[3], unpacked_size;
};

enum { PTX = 1, CUBIN = 2 };

/* A kernel's handle is the address of its place in `handles`. */
struct library {
    struct object object;
    const uint8_t *images, *end;
    struct library *handles[PS_COUNT_OF(kernels)];
};

struct launch {
    struct work work;
    const struct kernel *kernel;
    unsigned block_count;
    void *arguments[];
};

cudaError_t cudaLibraryLoadData(cudaLibrary_t *handle, const void *code,
                                enum cudaJitOption *jitOptions, void **jitOptionsValues,
                                unsigned numJitOptions, enum cudaLibraryOption *libraryOptions,
                                void **libraryOptionValues, unsigned numLibraryOptions)
{
    ENTER_RUNTIME();
    forbid_in_capture();
    const struct fat_header *header = code;
    INSIST((uintptr_t)code % 8 == 0, "the code is not aligned to 8 bytes");
    INSIST(header->magic == 0xBA55ED50, "the code is no fat binary");
    INSIST(numJitOptions == 0 && numLibraryOptions == 0, "no options are modelled");
    struct library *library = object_new(LIBRARY, sizeof *library);
    library->images = (const uint8_t *)code + header->header_size;
    library->end = library->images + header->size;
    *handle = (cudaLibrary_t)library;
    return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t handle)
{
    ENTER();
    forbid_in_capture();
    object_end(object_find(LIBRARY, handle));
    return cudaSuccess;
}

/* Machine code serves its own major version, and PTX all later ones. */
static const uint8_t *find_image(const struct library *library, struct image_header *header)
{
    uint32_t capability = (uint32_t)settings.capabilities[current_device];
    for (const uint8_t *at = library->images; at < library->end;
         at += header->header_size + header->size) {
        memcpy(header, at, sizeof *header);
        if (header->capability <= capability &&
            (header->kind == PTX || header->capability / 10 == capability / 10))
            return at + header->header_size;
    }
    return NULL;
}

static bool image_has(const uint8_t *image, const struct image_header *header, const char *name)
{
    static struct {
        const uint8_t *image;
        char bytes[1 << 24];
        size_t size;
    } unpacked;
    if (header->packed_size > 0 && unpacked.image != image) {
        if (memcmp(image, &(uint32_t){ZSTD_MAGICNUMBER}, sizeof(uint32_t)) != 0)
            return true; /* toolkits before 13 pack in a way of their own */
        unpacked.image = image;
        unpacked.size =
            ZSTD_decompress(unpacked.bytes, sizeof unpacked.bytes, image, header->packed_size);
        INSIST(!ZSTD_isError(unpacked.size), "the image cannot be unpacked");
    }
    char pattern[128];
    int length =
        snprintf(pattern, sizeof pattern, header->kind == PTX ? ".entry %s(" : ".text.%s", name);
    return memmem(header->packed_size ? (const void *)unpacked.bytes : image,
                  header->packed_size ? unpacked.size : header->size, pattern,
                  (size_t)length + (header->kind == CUBIN));
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *kernel, cudaLibrary_t handle, const char *name)
{
    ENTER_RUNTIME();
    struct library *library = object_find(LIBRARY, handle);
    struct image_header header;
    const uint8_t *image = find_image(library, &header);
    if (!image)
        return remember(cudaErrorNoKernelImageForDevice);
    INSIST(image_has(image, &header, name), "the fat binary has no %s", name);
    for (size_t i = 0; i < PS_COUNT_OF(kernels); i++)
        if (strcmp(kernels[i].name, name) == 0) {
            library->handles[i] = library;
            *kernel = (cudaKernel_t)&library->handles[i];
            return cudaSuccess;
        }
    fault("the host's build has no %s", name);
}

static void run_launch(struct work *work)
{
    const struct launch *l = (const struct launch *)work;
    bool is_grid_reversed = is_backwards();
    for (unsigned i = 0; i < l->block_count; i++)
        l->kernel->run(l->arguments,
                       (struct ps_thread_block){is_grid_reversed ? l->block_count - 1 - i : i,
                                                l->block_count, is_backwards()});
}

cudaError_t cudaLaunchKernel(const void *handle, dim3 grid, dim3 block, void **arguments,
                             size_t shared_size, cudaStream_t stream)
{
    ENTER_RUNTIME();
    struct library *const *place = handle, *library = object_find(LIBRARY, *place);
    const struct kernel *kernel = &kernels[place - library->handles];
    INSIST(grid.x >= 1 && grid.x <= INT32_MAX && grid.y == 1 && grid.z == 1,
           "%s is given a grid of [%u, %u, %u]", kernel->name, grid.x, grid.y, grid.z);
    INSIST(block.x == PS_BLOCK_THREADS && block.y == 1 && block.z == 1 && shared_size == 0,
           "%s is not given the block that it is written for", kernel->name);
    INSIST(kernel->size <= 4096, "the arguments of %s are over 4 KiB", kernel->name);
    struct launch *l = work_new(sizeof *l + kernel->size, run_launch);
    l->kernel = kernel;
    l->block_count = grid.x;
    work_needs(&l->work, library);
    if (kernel->clear_padding(memcpy(l->arguments, arguments[0], kernel->size)))
        for (size_t i = 0; i < kernel->size / sizeof(void *); i++)
            work_may_use(&l->work, l->arguments[i]);
    stream_submit(stream_find_here(stream), &l->work);
    return cudaSuccess;
}
