/* libFuzzer's way to the targets; run.sh calls it. Without $PS_FUZZ_TARGET it lists them.
 *
 * With $PS_FUZZ_CORPUS it only writes the seeds there. $PS_FUZZ_SECONDS and the limit on one input
 * are processor time, so a loaded machine makes a run longer, and neither weaker nor flaky. */
#include "bench.h"
#include "os/install_paths.h"
#include "target.h"

#include <signal.h>
#include <sys/time.h>
#include <time.h>

enum { INPUT_SECONDS_MAX = 10 };

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct fuzz_target *target;
static double seconds;

static void write_seeds(const char *folder)
{
    struct fuzz_seeds seeds = {0};
    fuzz_seeds_gather(&seeds, target);
    for (size_t i = 0; i < seeds.count; i++) {
        struct ps_span input = seeds.items[i].input;
        char path[4096];
        snprintf(path, sizeof path, "%s/seed-%zu", folder, i);
        FILE *file = fopen(path, "w");
        FUZZ_REQUIRE(file && fwrite(input.data, 1, input.size, file) == input.size &&
                     fclose(file) == 0);
    }
    ps_arena_free(&seeds.arena);
}

/* libFuzzer then prints the stack, and keeps the input. */
static void give_up(int signal_number)
{
    abort();
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    const char *name = getenv("PS_FUZZ_TARGET"), *corpus = getenv("PS_FUZZ_CORPUS"),
               *budget = getenv("PS_FUZZ_SECONDS");
    if (!name) {
        for (target = fuzz_targets; target->name; target++)
            printf("%s %s %u\n", target->group, target->name, target->share);
        exit(0);
    }
    /* libFuzzer follows the coverage of what is loaded when it starts. */
    struct ps_error err;
    FUZZ_REQUIRE(ps_install_load_module("import", "ps_importer", &err) &&
                 ps_install_load_module("jpeg", "ps_jpeg_decoder", &err));
    target = fuzz_target_named(name);
    seconds = budget ? strtod(budget, NULL) : 0;
    if (corpus) {
        write_seeds(corpus);
        exit(0);
    }
    signal(SIGPROF, give_up);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = INPUT_SECONDS_MAX}, NULL);
    fuzz_try(target, (struct ps_span){data, size}, &(struct ps_error){0});
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    if (seconds > 0 && (double)clock() / CLOCKS_PER_SEC >= seconds) {
        fprintf(stderr, "stat::processor_seconds: %.1f\n", (double)clock() / CLOCKS_PER_SEC);
        seconds = 0;
        raise(SIGUSR1); /* libFuzzer's word for an orderly end */
    }
    return 0;
}
