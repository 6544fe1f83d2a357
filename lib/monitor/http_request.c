#include "monitor/http_request.h"

/* Takes the bytes before the next `end`, and that. */
static struct ps_span take_until(struct ps_span *rest, char end)
{
    const uint8_t *found = memchr(rest->data, end, rest->size);
    struct ps_span word = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    size_t taken = word.size + (found != NULL);
    *rest = (struct ps_span){rest->data + taken, rest->size - taken};
    return word;
}

static bool is(struct ps_span word, const char *text)
{
    return word.size == strlen(text) && memcmp(word.data, text, word.size) == 0;
}

struct ps_request ps_request_judge(struct ps_span bytes)
{
    if (bytes.size == 0)
        return (struct ps_request){0};
    if (bytes.data[0] < 'A' || bytes.data[0] > 'Z') /* such as TLS, which would wait for us */
        return (struct ps_request){400, true};
    if (!memmem(bytes.data, bytes.size, "\n\r\n", 3) && !memmem(bytes.data, bytes.size, "\n\n", 2))
        return (struct ps_request){bytes.size >= PS_REQUEST_SIZE_MAX ? 431 : 0, true};
    struct ps_span line = take_until(&bytes, '\n');
    struct ps_span method = take_until(&line, ' '), target = take_until(&line, ' '),
                   protocol = take_until(&line, '\r');
    if (!is(protocol, "HTTP/1.1") && !is(protocol, "HTTP/1.0"))
        return (struct ps_request){400, true};
    if (!is(method, "GET") && !is(method, "HEAD"))
        return (struct ps_request){405, true};
    return (struct ps_request){is(take_until(&target, '?'), "/metrics") ? 200 : 404,
                               is(method, "GET")};
}
