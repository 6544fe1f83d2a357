#include "launch/host_list.h"

#include <stdio.h>
#include <stdlib.h>

#define DIGITS "0123456789"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "._-"

enum { NAME_SIZE_MAX = 253, DIGITS_MAX = 18 };

struct expansion {
    struct ps_texts *hosts;
    struct ps_arena *arena;
    struct ps_error *err;
    size_t count;
    char name[NAME_SIZE_MAX + 1];
    const char *end; /* of the pattern, once a name has been made of it */
};

struct range {
    uint64_t first, last;
    int width; /* to which its numbers are padded */
};

static const char *parse_number(const char *at, uint64_t *number)
{
    size_t size = strspn(at, DIGITS);
    *number = strtoull(at, NULL, 10);
    return size > 0 && size <= DIGITS_MAX ? at + size : NULL;
}

/* Returns the comma or bracket after the range, or NULL if the range is malformed. */
static const char *parse_range(const char *start, struct range *range)
{
    const char *at = parse_number(start, &range->first);
    range->width = at ? (int)(at - start) : 0;
    range->last = range->first;
    if (at && *at == '-')
        at = parse_number(at + 1, &range->last);
    return at && range->first <= range->last && (*at == ',' || *at == ']') ? at : NULL;
}

static int add_name(struct expansion *e, size_t size, const char *end)
{
    if (size == 0 || (*end && *end != ','))
        return ps_fail_usage(e->err, "expected a host name at `%.40s`", end);
    if (++e->count > PS_HOST_LIST_MAX)
        return ps_fail_usage(e->err, "there are more than %d hosts", PS_HOST_LIST_MAX);
    e->end = end;
    const char *name = ps_arena_copy(e->arena, e->name, size, e->err);
    return name ? ps_texts_add(e->hosts, e->arena, name, e->err) : -1;
}

/* The name has `size` bytes so far. Each call makes it longer, which bounds the depth. */
static int expand(struct expansion *e, size_t size, const char *at)
{
    size_t plain_size = strspn(at, NAME_LETTERS);
    if (size + plain_size > NAME_SIZE_MAX)
        return ps_fail_usage(e->err, "a host name has more than %d bytes", NAME_SIZE_MAX);
    memcpy(e->name + size, at, plain_size);
    size += plain_size;
    at += plain_size;
    if (*at != '[')
        return add_name(e, size, at);
    const char *bracket = at, *close = strchr(at, ']');
    do {
        struct range range;
        at = close ? parse_range(at + 1, &range) : NULL;
        if (!at)
            return ps_fail_usage(e->err, "expected numbers such as [01-03,07] at `%.40s`", bracket);
        for (uint64_t number = range.first; number <= range.last; number++) {
            int added = snprintf(e->name + size, sizeof e->name - size, "%0*ju", range.width,
                                 (uintmax_t)number);
            if (expand(e, size + (size_t)added, close + 1) < 0)
                return -1;
        }
    } while (at != close);
    return 0;
}

int ps_host_list_expand(struct ps_texts *hosts, struct ps_arena *arena, const char *list,
                        struct ps_error *err)
{
    struct expansion e = {hosts, arena, err};
    for (const char *at = list;; at = e.end + 1) {
        if (expand(&e, 0, at) < 0)
            return -1;
        if (!*e.end)
            return 0;
    }
}
