#include "os/huge_pages.h"

#include <sys/mman.h>

int ps_huge_pages_map(struct ps_huge_pages *pages, size_t size, struct ps_error *err)
{
    size = PS_MAX(size, 1);
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return ps_fail(err, "out of memory: %zu MiB more are needed", size >> 20);
    madvise(data, size, MADV_HUGEPAGE);
    *pages = (struct ps_huge_pages){data, size};
    return 0;
}

int ps_huge_pages_resize(struct ps_huge_pages *pages, size_t size, struct ps_error *err)
{
    if (!pages->data)
        return ps_huge_pages_map(pages, size, err);
    size = PS_MAX(size, 1);
    void *data = mremap(pages->data, pages->size, size, MREMAP_MAYMOVE);
    if (data == MAP_FAILED)
        return ps_fail(err, "out of memory: %zu MiB are needed", size >> 20);
    *pages = (struct ps_huge_pages){data, size};
    return 0;
}

void ps_huge_pages_unmap(struct ps_huge_pages *pages)
{
    if (pages->data)
        munmap(pages->data, pages->size);
    *pages = (struct ps_huge_pages){0};
}
