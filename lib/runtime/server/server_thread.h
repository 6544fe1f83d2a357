/* Server 0's own parameter server. It has a thread and connections apart from the coordinator's, so
 * that a heartbeat never queues behind tensors, and it joins the job like any other server. */
#pragma once

#include "os/thread.h"
#include "runtime/role_process.h"
#include "runtime/server/tcp_server.h"

/* Starts zeroed, and must not move. */
struct ps_server_thread {
    struct ps_role_process *process;
    struct ps_address address; /* of the coordinator, on this machine */
    struct ps_tcp_transport tcp;
    struct ps_tcp_server server;
    struct ps_thread thread;
    atomic_bool is_closing;
    const struct ps_error *_Atomic failure; /* once the server has failed; the process is woken */
};

/* Even if this fails, close the thread, and then the process. */
PS_MUST_CHECK int ps_server_thread_start(struct ps_server_thread *thread,
                                         struct ps_role_process *process, size_t pool_size,
                                         struct ps_error *err);
void ps_server_thread_close(struct ps_server_thread *thread);
