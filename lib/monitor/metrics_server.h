/* The endpoint /metrics, where Prometheus scrapes a job's status.
 *
 * The coordinator's thread publishes the status and never waits. The HTTP server's thread formats
 * each status at most once, so a request costs the job nothing however often it comes. */
#pragma once

#include "base/address.h"
#include "base/bytes.h"

struct ps_metrics_server;

/* Loads the HTTP module and listens. `bound` gets the address with its actual port. */
PS_MUST_CHECK struct ps_metrics_server *
ps_metrics_server_new(const char *address, struct ps_address *bound, struct ps_error *err);
void ps_metrics_server_free(struct ps_metrics_server *server);

/* Copies the status, which is JSON. Drops the status if the server's thread holds the lock. */
void ps_metrics_server_publish(struct ps_metrics_server *server, struct ps_span status);
