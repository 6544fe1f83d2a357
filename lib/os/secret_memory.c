#include "os/secret_memory.h"

#include <alloca.h>
#include <string.h>
#include <sys/mman.h>

void *ps_secret_new(size_t size, struct ps_error *err)
{
    void *secret = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (secret != MAP_FAILED && madvise(secret, size, MADV_DONTDUMP) == 0)
        return secret;
    ps_error_set_errno(err, "cannot allocate memory for a key");
    if (secret != MAP_FAILED)
        munmap(secret, size);
    return NULL;
}

void ps_secret_free(void *secret, size_t size)
{
    if (!secret)
        return;
    explicit_bzero(secret, size);
    munmap(secret, size);
}

/* These are registers that no caller expects to survive a call through a pointer. */
static void clear_vector_registers(void)
{
#if defined __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        __asm__ volatile(".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                         "vpxord %xmm\\n, %xmm\\n, %xmm\\n\n.endr");
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroall");
    else
        __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
                         "pxor %xmm\\n, %xmm\\n\n.endr");
#elif defined __aarch64__
    __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                     "movi v\\n\\().16b, #0\n.endr");
#endif
}

void ps_secret_erase_traces(size_t stack_size)
{
    /* Registers go first, as the dynamic linker may save them on the stack. */
    void (*volatile clear)(void) = clear_vector_registers;
    clear();
    explicit_bzero(alloca(stack_size), stack_size);
}
