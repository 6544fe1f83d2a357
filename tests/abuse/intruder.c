/* A client that misbehaves, for a job that the test has started on 127.0.0.1.
 *
 *     intruder VERB PORT [ARGUMENT]
 *
 * The key is in $PS_KEY_FILE. The status is 0 if the server stood its ground. */
#include "intruder.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(const struct target *target);
    } verbs[] = {{"knock", knock},     {"tamper", tamper}, {"crowd", crowd}, {"mistake", mistake},
                 {"babble", babble},   {"ignore", ignore}, {"delay", delay}, {"mangle", mangle},
                 {"witness", witness}, {"search", search}};
    struct ps_error err;
    struct rlimit descriptors;
    expect(argc > 2 && getrlimit(RLIMIT_NOFILE, &descriptors) == 0);
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);
    setvbuf(stdout, NULL, _IOLBF, 0);
    alarm(LIFE_S);
    struct target target = {(uint16_t)strtoul(argv[2], NULL, 10),
                            .argument = argc > 3 ? argv[3] : ""};
    expect(ps_shared_key_load(&target.key, NULL, &ps_log_null, &err) == 0);
    for (size_t i = 0; i < PS_COUNT_OF(verbs); i++) {
        if (strcmp(argv[1], verbs[i].name) == 0) {
            verbs[i].run(&target);
            return 0;
        }
    }
    return 2;
}
