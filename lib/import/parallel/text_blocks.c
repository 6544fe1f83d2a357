#include "import/parallel/text_blocks.h"

#include "import/parallel/sink_fork.h"

#include <errno.h>
#include <stdlib.h>

enum {
    BLOCK_SIZE = 256 << 10, /* with its records, a block stays in a core's own cache */
    BLOCKS_PER_THREAD = 4,
    /* Text that goes back into the stream must stay below the limit of a line, or that limit would
     * depend on the threads. */
    BLOCKS_MAX = 24,
    SMALL_FRACTION = 16, /* less than this part of a block is not worth a fork */
    QUOTED_LINES_MAX = 256,
};

struct block {
    struct ps_task task;
    const struct ps_parser_methods *methods;
    struct ps_buffer buffer;
    struct ps_span text; /* in `buffer` */
    struct ps_lines lines;
    uint64_t first_number; /* lines.number, before the block was read */
    struct ps_sink_fork *fork;
    void *parser;
    bool is_read;
};

struct pipeline {
    const struct ps_parser_methods *methods;
    void *parser;
    struct ps_lines *lines;
    struct ps_sink *sink;
    bool has_quotes;
    size_t block_size;

    struct block blocks[BLOCKS_MAX]; /* a ring */
    size_t block_count, first, pending_count;
    size_t window; /* how many blocks may be pending; a refusal closes it, and joins open it */
    uint64_t serial_end; /* up to this offset in the text, the original parser reads */
};

static struct block *pending_block(struct pipeline *p, size_t i)
{
    return &p->blocks[(p->first + i) % p->block_count];
}

static void read_block(struct ps_task *task, size_t thread)
{
    struct block *block = (struct block *)task;
    int found = 1;
    errno = 0;
    while (found > 0 && block->lines.text.ahead.size > 0)
        found = block->methods->next(block->parser);
    block->is_read = found > 0 && ps_sink_fork_end(block->fork);
}

PS_FOR_EACH_ISA static bool has_odd_quotes(const uint8_t *text, size_t size)
{
    uint8_t parity = 0;
    for (size_t i = 0; i < size; i++)
        parity ^= text[i] == '"';
    return parity;
}

/* The size of the text up to its last line that is not blank, or 0. A blank line's meaning may
 * depend on the next record, so it goes with that record. */
static size_t whole_lines_size(const uint8_t *text, size_t size)
{
    const uint8_t *end = size > 0 ? memrchr(text, '\n', size) : NULL;
    while (end && end > text && end[-1] == '\n')
        end--;
    return end && end > text ? (size_t)(end + 1 - text) : 0;
}

/* A line feed after an even number of quotes most likely ends a record. It is only a guess, as a
 * quote may be an inch mark, and the block's parser finds out. A block takes a little more than its
 * size if that is at hand, as what it leaves must be copied. */
static size_t find_block_size(const struct pipeline *p, struct ps_span text)
{
    size_t last = whole_lines_size(text.data, PS_MIN(text.size, p->block_size + p->block_size / 4));
    if (last == 0 || !p->has_quotes || !has_odd_quotes(text.data, last))
        return last;
    for (size_t i = 0, size = last; i < QUOTED_LINES_MAX && size > 0; i++) {
        size_t earlier = whole_lines_size(text.data, size - 1);
        if (earlier > 0 && has_odd_quotes(text.data + earlier, size - earlier))
            return earlier;
        size = earlier;
    }
    return last;
}

/* Returns false if the original parser must go on. It never waits for a pipe. */
static bool submit_block(struct pipeline *p)
{
    struct ps_stream *text = &p->lines->text;
    ps_lines_read_ahead(p->lines, p->block_size);
    bool may_grow = p->pending_count > 0 && !text->has_ended;
    if (text->ahead.size < (may_grow ? p->block_size : p->block_size / SMALL_FRACTION))
        return false;
    size_t size = find_block_size(p, text->ahead);
    if (size == 0)
        return false;
    struct block *block = pending_block(p, p->pending_count);
    struct ps_error ignored; /* the original parser needs none of this memory */
    if (!block->parser)
        block->parser = ps_allocate(1, p->methods->size, &ignored);
    if (!block->fork)
        block->fork = ps_sink_fork_new(p->sink);
    if (!block->parser || !block->fork)
        return false;
    block->text = ps_stream_take(text, size, PS_TOKEN_PADDING, &block->buffer);
    if (block->text.size == 0)
        return false;
    block->task.run = read_block;
    block->methods = p->methods;
    block->first_number = p->lines->number;
    block->lines = (struct ps_lines){.text = {.name = text->name, .ahead = block->text},
                                     .number = block->first_number};
    p->methods->fork(block->parser, p->parser, &block->lines, ps_sink_fork_begin(block->fork));
    p->pending_count++;
    ps_task_queue_submit(p->sink->tasks, &block->task);
    return true;
}

/* Returns 1, 0 if the block is refused, or -1. */
static int join_block(struct pipeline *p)
{
    struct block *block = pending_block(p, 0);
    ps_task_queue_wait(p->sink->tasks, &block->task);
    if (!block->is_read || !ps_sink_fork_may_join(block->fork) ||
        (p->methods->join && !p->methods->join(p->parser, block->parser)))
        return 0;
    p->lines->number += block->lines.number - block->first_number;
    p->first = (p->first + 1) % p->block_count;
    p->pending_count--;
    p->window = PS_MIN(p->window + 1, p->block_count);
    return ps_sink_fork_join(block->fork) < 0 ? -1 : 1;
}

static int put_blocks_back(struct pipeline *p)
{
    struct ps_stream *text = &p->lines->text;
    size_t size = 0;
    for (size_t i = 0; i < p->pending_count; i++)
        size += pending_block(p, i)->text.size;
    uint8_t *room = ps_stream_rewind(text, size);
    if (!room)
        return ps_fail(p->sink->err, "out of memory");
    for (size_t i = 0; i < p->pending_count; i++)
        room = mempcpy(room, pending_block(p, i)->text.data, pending_block(p, i)->text.size);
    p->serial_end = text->offset + pending_block(p, 0)->text.size;
    p->window = 1;
    return 0;
}

/* Reads blocks for as long as it can, and then sets serial_end. */
static int read_blocks(struct pipeline *p)
{
    int joined = 1;
    while (joined > 0) {
        while (p->pending_count < p->window && submit_block(p))
            continue;
        if (p->pending_count == 0)
            break;
        joined = join_block(p);
    }
    const struct ps_stream *text = &p->lines->text;
    p->serial_end = text->offset + whole_lines_size(text->ahead.data, text->ahead.size);
    for (size_t i = 0; i < p->pending_count; i++)
        ps_task_queue_wait(p->sink->tasks, &pending_block(p, i)->task);
    if (joined == 0)
        joined = put_blocks_back(p);
    /* The sink is about to change, which outdates its forks. */
    for (size_t i = 0; i < p->block_count; i++) {
        ps_sink_fork_free(p->blocks[i].fork);
        p->blocks[i].fork = NULL;
    }
    p->first = p->pending_count = 0;
    if (joined < 0)
        return -1;
    errno = 0; /* the parser must not take a fork's lack of memory for its own */
    return 0;
}

static bool may_fork(const struct pipeline *p)
{
    return p->lines->text.offset >= p->serial_end && ps_sink_may_fork(p->sink) &&
           (!p->methods->may_fork || p->methods->may_fork(p->parser));
}

int ps_text_blocks_read(const struct ps_parser_methods *methods, void *parser,
                        struct ps_lines *lines, struct ps_sink *sink, bool has_quotes)
{
    struct pipeline *p = ps_allocate(1, sizeof *p, sink->err);
    if (!p)
        return -1;
    p->methods = methods;
    p->parser = parser;
    p->lines = lines;
    p->sink = sink;
    p->has_quotes = has_quotes;
    p->block_size = sink->import->block_size ? sink->import->block_size : BLOCK_SIZE;
    p->block_count =
        sink->thread_count == 1 ? 1 : PS_MIN(BLOCKS_PER_THREAD * sink->thread_count, BLOCKS_MAX);
    p->window = 1;
    /* Most of what the sink learns is in the first records. */
    if (sink->record_count == 0)
        p->serial_end = p->block_size / SMALL_FRACTION;
    int found = 1;
    while (found > 0)
        found = may_fork(p) && read_blocks(p) < 0 ? -1 : methods->next(parser);
    for (size_t i = 0; i < p->block_count; i++) {
        if (p->blocks[i].parser)
            methods->free(p->blocks[i].parser);
        free(p->blocks[i].parser);
        ps_buffer_free(&p->blocks[i].buffer);
    }
    free(p);
    return found;
}
