#include "monitor/metrics_server.h"

#include "monitor/http_request.h"
#include "monitor/prometheus_format.h"
#include "net/socket.h"
#include "os/clock.h"
#include "os/thread.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { ACCEPT_PAUSE_MS = 100 };

struct page {
    char *text;
    size_t size;
};

struct scraper {
    int descriptor; /* -1 if the place is free */
    double deadline_ms;
    enum { ASKING, TAKING, LEAVING } state;
    uint8_t request[PS_REQUEST_SIZE_MAX];
    size_t request_size;
    char head[256];
    size_t head_size, sent_size;
    const struct page *page; /* that follows the head, or NULL */
};

struct ps_metrics_server {
    int listener, waker;
    struct ps_thread thread;
    atomic_bool is_closing;
    pthread_mutex_t lock;
    struct ps_buffer published; /* under the lock; empty once it is taken */

    struct ps_buffer taken;
    struct page pages[2]; /* the older may still be on its way to someone */
    size_t newer;
    double accept_at_ms;
    struct scraper scrapers[PS_SCRAPERS_MAX];
};

static void drop(struct scraper *s)
{
    if (s->descriptor >= 0)
        close(s->descriptor);
    s->descriptor = -1;
    s->deadline_ms = -INFINITY;
    s->page = NULL;
}

static void renew_page(struct ps_metrics_server *e)
{
    struct page *page = &e->pages[!e->newer];
    for (size_t i = 0; i < PS_SCRAPERS_MAX; i++)
        if (e->scrapers[i].page == page)
            return;
    pthread_mutex_lock(&e->lock);
    struct ps_buffer status = e->published;
    e->published = (struct ps_buffer){e->taken.data, 0, e->taken.capacity};
    e->taken = status;
    pthread_mutex_unlock(&e->lock);
    json_t *parsed =
        status.size ? json_loadb((const char *)status.data, status.size, 0, NULL) : NULL;
    if (!parsed)
        return;
    free(page->text);
    *page = (struct page){0};
    FILE *out = open_memstream(&page->text, &page->size);
    if (out) {
        ps_exposition_write(out, parsed);
        bool is_whole = !ferror(out);
        if (fclose(out) == 0 && is_whole)
            e->newer = !e->newer;
    }
    json_decref(parsed);
}

static const char *reason_of(int status)
{
    return status == 200   ? "OK"
           : status == 400 ? "Bad Request"
           : status == 404 ? "Not Found"
           : status == 405 ? "Method Not Allowed"
           : status == 431 ? "Request Header Fields Too Large"
                           : "Service Unavailable";
}

static void prepare_reply(const struct ps_metrics_server *e, struct scraper *s,
                          struct ps_request request)
{
    const struct page *page = &e->pages[e->newer];
    int status = request.status == 200 && !page->text ? 503 : request.status;
    const char *hint = status == 404 ? "The metrics are at /metrics.\n" : "";
    s->head_size = (size_t)snprintf(
        s->head, sizeof s->head,
        "HTTP/1.1 %d %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
        "Content-Length: %zu\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n%s",
        status, reason_of(status), status == 200 ? page->size : strlen(hint),
        request.wants_body ? hint : "");
    s->page = status == 200 && request.wants_body ? page : NULL;
    s->state = TAKING;
}

static bool is_broken(ssize_t size)
{
    return size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}

/* Closing with unread bytes would destroy the reply, so those are read and dropped. */
static void receive(const struct ps_metrics_server *e, struct scraper *s)
{
    size_t kept = s->state == ASKING ? s->request_size : 0;
    ssize_t size = recv(s->descriptor, s->request + kept, sizeof s->request - kept, 0);
    if (is_broken(size))
        drop(s);
    if (size <= 0 || s->state != ASKING)
        return;
    s->request_size += (size_t)size;
    struct ps_request request = ps_request_judge((struct ps_span){s->request, s->request_size});
    if (request.status)
        prepare_reply(e, s, request);
}

static void transmit(struct scraper *s)
{
    size_t total = s->head_size + (s->page ? s->page->size : 0);
    bool is_in_head = !s->page || s->sent_size < s->head_size;
    ssize_t size =
        send(s->descriptor,
             is_in_head ? s->head + s->sent_size : s->page->text + (s->sent_size - s->head_size),
             (is_in_head ? s->head_size : total) - s->sent_size, MSG_NOSIGNAL);
    if (is_broken(size)) {
        drop(s);
    } else if (size > 0 && (s->sent_size += (size_t)size) == total) {
        shutdown(s->descriptor, SHUT_WR);
        s->state = LEAVING;
        s->page = NULL;
    }
}

static void admit(struct ps_metrics_server *e, double now_ms)
{
    int descriptor = ps_socket_accept(e->listener, &(struct ps_address){""});
    if (descriptor < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED) /* such as a lack of descriptors */
            e->accept_at_ms = now_ms + ACCEPT_PAUSE_MS;
        return;
    }
    struct scraper *s = e->scrapers;
    for (size_t i = 1; i < PS_SCRAPERS_MAX; i++)
        s = e->scrapers[i].deadline_ms < s->deadline_ms ? &e->scrapers[i] : s;
    drop(s);
    s->descriptor = descriptor;
    s->deadline_ms = now_ms + PS_SCRAPE_MS;
    s->state = ASKING;
    s->request_size = s->sent_size = 0;
}

static void take_turn(struct ps_metrics_server *e)
{
    bool accepts = ps_clock_ms() >= e->accept_at_ms;
    double deadline_ms = accepts ? INFINITY : e->accept_at_ms;
    struct pollfd watched[2 + PS_SCRAPERS_MAX] = {{e->waker, POLLIN},
                                                  {accepts ? e->listener : -1, POLLIN}};
    for (size_t i = 0; i < PS_SCRAPERS_MAX; i++) {
        const struct scraper *s = &e->scrapers[i];
        watched[2 + i] = (struct pollfd){s->descriptor, s->state == TAKING ? POLLOUT : POLLIN};
        deadline_ms = s->descriptor < 0 ? deadline_ms : fmin(deadline_ms, s->deadline_ms);
    }
    poll(watched, PS_COUNT_OF(watched), ps_clock_timeout(deadline_ms));
    double now_ms = ps_clock_ms();
    if (watched[0].revents && eventfd_read(e->waker, &(eventfd_t){0}) == 0)
        renew_page(e);
    for (size_t i = 0; i < PS_SCRAPERS_MAX; i++) {
        struct scraper *s = &e->scrapers[i];
        if (now_ms >= s->deadline_ms)
            drop(s);
        else if (watched[2 + i].revents && s->state == TAKING)
            transmit(s);
        else if (watched[2 + i].revents)
            receive(e, s);
    }
    if (watched[1].revents)
        admit(e, now_ms);
}

static void run(void *context)
{
    struct ps_metrics_server *e = context;
    ps_thread_stand_back();
    while (!e->is_closing)
        take_turn(e);
}

struct ps_metrics_server *ps_metrics_server_new(const char *address, struct ps_address *bound,
                                                struct ps_error *err)
{
    struct ps_metrics_server *e = ps_allocate(1, sizeof *e, err);
    if (!e)
        return NULL;
    pthread_mutex_init(&e->lock, NULL);
    e->listener = -1;
    for (size_t i = 0; i < PS_SCRAPERS_MAX; i++)
        e->scrapers[i] = (struct scraper){-1, -INFINITY};
    if ((e->waker = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        ps_error_set_errno(err, "cannot make an eventfd");
    else if ((e->listener = ps_socket_listen(address, bound, err)) >= 0 &&
             ps_thread_start(&e->thread, run, e, err) == 0)
        return e;
    ps_metrics_server_free(e);
    return NULL;
}

void ps_metrics_server_free(struct ps_metrics_server *e)
{
    if (!e)
        return;
    e->is_closing = true;
    if (e->waker >= 0) {
        eventfd_write(e->waker, 1);
        ps_thread_join(&e->thread);
        close(e->waker);
    }
    if (e->listener >= 0)
        close(e->listener);
    for (size_t i = 0; i < PS_SCRAPERS_MAX; i++)
        drop(&e->scrapers[i]);
    pthread_mutex_destroy(&e->lock);
    ps_buffer_free(&e->published);
    ps_buffer_free(&e->taken);
    free(e->pages[0].text);
    free(e->pages[1].text);
    free(e);
}

void ps_metrics_server_publish(struct ps_metrics_server *e, struct ps_span status)
{
    if (pthread_mutex_trylock(&e->lock) != 0)
        return;
    e->published.size = 0;
    ps_put_bytes(&e->published, status.data, status.size);
    pthread_mutex_unlock(&e->lock);
    eventfd_write(e->waker, 1);
}
