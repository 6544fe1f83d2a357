/* Serves a job's status to Prometheus, on a thread of its own at low priority.
 *
 * Anyone may connect. So the reply is made ahead, connections have fixed places, of which a
 * newcomer takes the oldest, and each has a deadline. */
#pragma once

#include "base/address.h"
#include "base/bytes.h"

enum { PS_SCRAPERS_MAX = 32, PS_SCRAPE_MS = 10000 };

struct ps_metrics_server;

PS_MUST_CHECK struct ps_metrics_server *
ps_metrics_server_new(const char *address, struct ps_address *bound, struct ps_error *err);
void ps_metrics_server_free(struct ps_metrics_server *exporter);

/* Copies the status, which is JSON. Rather than wait, it drops it. */
void ps_metrics_server_publish(struct ps_metrics_server *exporter, struct ps_span status);
