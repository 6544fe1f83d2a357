#include "monitor/metrics_server.h"

#include "base/json_parse.h"
#include "monitor/http_server.h"
#include "monitor/prometheus_format.h"
#include "os/install_paths.h"

#include <pthread.h>
#include <stdlib.h>

#define CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct ps_metrics_server {
    const struct ps_http_module *module;
    struct ps_http_server *http;
    pthread_mutex_t lock;
    struct ps_buffer status; /* under the lock; empty once the page has been made from it */
    char *page;              /* belongs to the HTTP server's thread */
    size_t page_size;
};

/* Formats the latest status, if there is a new one. After a failure there is no page. */
static void refresh_page(struct ps_metrics_server *server)
{
    pthread_mutex_lock(&server->lock);
    struct ps_buffer text = server->status;
    server->status = (struct ps_buffer){0};
    pthread_mutex_unlock(&server->lock);
    json_t *status = ps_json_parse(ps_buffer_span(&text), 0, NULL);
    ps_buffer_free(&text);
    if (!status)
        return;
    free(server->page);
    server->page = NULL;
    server->page_size = 0;
    FILE *out = open_memstream(&server->page, &server->page_size);
    if (out) {
        ps_prometheus_write(out, status);
        bool has_failed = ferror(out);
        if (fclose(out) != 0 || has_failed)
            server->page_size = 0;
    }
    json_decref(status);
}

static struct ps_http_response get(void *context, const char *path)
{
    struct ps_metrics_server *server = context;
    if (strcmp(path, "/metrics") != 0)
        return (struct ps_http_response){404, CONTENT_TYPE,
                                         ps_text_span("The metrics are at /metrics.\n")};
    refresh_page(server);
    struct ps_span page = {(const uint8_t *)server->page, server->page_size};
    return (struct ps_http_response){page.size > 0 ? 200 : 503, CONTENT_TYPE, page};
}

struct ps_metrics_server *ps_metrics_server_new(const char *address, struct ps_address *bound,
                                                struct ps_error *err)
{
    const struct ps_http_module *module = ps_install_load_module("http", "ps_http_module", err);
    struct ps_metrics_server *server = module ? ps_allocate(1, sizeof *server, err) : NULL;
    if (!server)
        return NULL;
    pthread_mutex_init(&server->lock, NULL);
    server->module = module;
    server->http = module->start(address, bound, (struct ps_http_callbacks){server, get}, err);
    if (server->http)
        return server;
    ps_metrics_server_free(server);
    return NULL;
}

void ps_metrics_server_free(struct ps_metrics_server *server)
{
    if (!server)
        return;
    if (server->http)
        server->module->stop(server->http);
    pthread_mutex_destroy(&server->lock);
    ps_buffer_free(&server->status);
    free(server->page);
    free(server);
}

void ps_metrics_server_publish(struct ps_metrics_server *server, struct ps_span status)
{
    if (pthread_mutex_trylock(&server->lock) != 0)
        return;
    ps_buffer_free(&server->status);
    ps_put_bytes(&server->status, status.data, status.size);
    pthread_mutex_unlock(&server->lock);
}
