#include "launch/role_spawner.h"

#include "os/install_paths.h"
#include "os/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int ps_spawner_open(struct ps_spawner *s, const struct ps_shared_key *key, struct ps_error *err)
{
    s->address_pipe = PS_FILE_CLOSED;
    s->key_file = (struct ps_file){memfd_create("ps.key", MFD_CLOEXEC), "the key for the roles"};
    if (s->key_file.descriptor < 0 || fchmod(s->key_file.descriptor, 0600) < 0)
        return ps_fail_errno(err, "cannot pass the key to child processes");
    return key ? ps_shared_key_write(key, &s->key_file, err) : 0;
}

void ps_spawner_close(struct ps_spawner *s)
{
    ps_file_close(&s->key_file);
    ps_file_close(&s->address_pipe);
}

pid_t ps_spawner_start(struct ps_spawner *s, enum ps_role role, const struct ps_command *options)
{
    struct ps_command c = {options->arena, options->err, .has_failed = options->has_failed};
    ps_command_add(&c, ps_install_tool_path(c.arena, ps_role_tool(role), c.err));
    ps_command_print(&c, "--key-file=/proc/self/fd/%d", s->key_file.descriptor);
    int ends[2] = {-1, -1};
    if (role == PS_ROLE_CHIEF) {
        if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
            return ps_fail_errno(c.err, "cannot create a pipe");
        ps_file_close(&s->address_pipe);
        s->address_pipe.descriptor = ends[0];
        ps_command_print(&c, "--address-file=/proc/self/fd/%d", ends[1]);
    }
    for (size_t i = 0; i < options->words.count; i++)
        ps_command_add(&c, options->words.items[i]);
    const char *const *words = ps_command_finish(&c);
    const int inherited[] = {s->key_file.descriptor, ends[1], -1};
    pid_t pid = words ? ps_process_start(words, s->streams, inherited, c.err) : -1;
    if (ends[1] >= 0)
        close(ends[1]);
    return pid;
}

/* Server 0 writes its address in one piece, and only after it has validated the job. */
bool ps_spawner_read_address(struct ps_spawner *s, struct ps_address *address)
{
    if (s->address_pipe.descriptor < 0)
        return false;
    *address = (struct ps_address){0};
    ssize_t size = read(s->address_pipe.descriptor, address->text, sizeof address->text - 1);
    if (size >= 0)
        ps_file_close(&s->address_pipe);
    address->text[strcspn(address->text, "\n")] = '\0';
    return size > 0;
}
