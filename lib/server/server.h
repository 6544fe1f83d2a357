/* A parameter server, as a state machine. For one generation it holds a slice of the dense
 * parameters and its share of each embedding table, serves pulls and pushes, and applies what the
 * coordinator commits. Server 0 runs one like any other, beside the coordinator.
 *
 * A server belongs to one thread, and does its I/O through a transport. */
#pragma once

#include "base/parallel_for.h"
#include "client/coordinator_client.h"

struct ps_server;

PS_MUST_CHECK struct ps_server *ps_server_new(struct ps_transport transport,
                                              struct ps_parallel_for threads,
                                              struct ps_coordinator_client_config config,
                                              struct ps_error *err);
void ps_server_free(struct ps_server *server);

void ps_server_step(struct ps_server *server, const struct ps_input *input);

/* While there is work that no client waits for yet, the owner should have a little of it done
 * whenever no input is ready. What is left is done once it is needed. */
bool ps_server_has_idle_work(const struct ps_server *server);
void ps_server_do_idle_work(struct ps_server *server, double now_ms);

/* As ps_coordinator_client_retire. */
void ps_server_retire(struct ps_server *server, int signal_number);
const struct ps_outcome *ps_server_outcome(const struct ps_server *server);

/* As ps_body_target. */
void *ps_server_body_target(const struct ps_server *server, ps_peer peer,
                            const struct ps_message *message);
