#include "import/input/line_reader.h"

#include "import/parse/strings.h"

/* Most text is ASCII, which is read straight into its place. What follows it goes back to `raw`. */
static ssize_t pull_ascii(struct ps_lines *l, uint8_t *out, size_t room, struct ps_error *err)
{
    ssize_t got = ps_stream_read(l->raw, out, room, err);
    if (got <= 0)
        return got;
    size_t size = (size_t)got, taken = ps_charset_decoder_run_in_place(l->decoder, out, &size);
    uint8_t *rest = ps_stream_rewind(l->raw, (size_t)got - taken);
    if (!rest)
        return ps_fail(err, "out of memory");
    memcpy(rest, out + taken, (size_t)got - taken);
    return (ssize_t)size;
}

static ssize_t pull_text(void *context, uint8_t *out, size_t room, struct ps_error *err)
{
    struct ps_lines *l = context;
    struct ps_stream *raw = l->raw;
    /* An error of the decoder is worded anew, as only now is its line known. */
    if (l->has_failed && !ps_charset_decoder_error(l->decoder)) {
        *err = l->failure;
        return -1;
    }
    ssize_t ascii_size = 0;
    if (raw->ahead.size == 0 && !raw->has_ended && !ps_charset_decoder_error(l->decoder))
        ascii_size = pull_ascii(l, out, room, err);
    if (ascii_size < 0)
        return -1;
    size_t size = (size_t)ascii_size;
    /* Stops as soon as there is some text, so that a complete line never waits for a slow pipe. */
    while (room - size >= PS_CHARSET_OUTPUT_MIN && (size == 0 || raw->ahead.size > 0) &&
           !l->is_drained && !ps_charset_decoder_error(l->decoder)) {
        if (ps_stream_peek(raw, 1, err) < 0)
            return -1;
        struct ps_span rest = raw->ahead;
        size += ps_charset_decoder_run(l->decoder, out + size, room - size, &rest, raw->has_ended);
        ps_stream_skip(raw, raw->ahead.size - rest.size);
        l->is_drained = raw->has_ended && rest.size == 0;
    }
    if (size == 0 && ps_charset_decoder_error(l->decoder))
        return ps_fail_usage(err,
                             "%s: line %ju %s; name its encoding, as in --encoding windows-1252 or "
                             "--encoding UTF-16LE, or save it as UTF-8",
                             l->text.name,
                             (uintmax_t)(l->number + ps_text_line_count(l->text.ahead) + 1),
                             ps_charset_decoder_error(l->decoder));
    if (size == 0 && l->is_within_line)
        out[size++] = '\n';
    l->is_within_line = size > 0 && out[size - 1] != '\n';
    return (ssize_t)size;
}

int ps_lines_open(struct ps_lines *l, struct ps_stream *raw, const char *encoding, bool is_lenient,
                  struct ps_error *err)
{
    *l = (struct ps_lines){.text = {raw->name, pull_text, l}, .raw = raw};
    l->decoder = ps_charset_decoder_new(raw->ahead, encoding, is_lenient, err);
    return l->decoder ? 0 : -1;
}

void ps_lines_close(struct ps_lines *l)
{
    ps_charset_decoder_free(l->decoder);
    ps_buffer_free(&l->text.buffer);
}

static void peek_deferring_failure(struct ps_lines *l, size_t size)
{
    if (!l->has_failed)
        l->has_failed = ps_stream_peek(&l->text, size, &l->failure) < 0;
}

int ps_lines_extend(struct ps_lines *l, struct ps_error *err)
{
    size_t size = l->text.ahead.size;
    if (!l->raw)
        return ps_fail(err, "the block ends within a record");
    if (size >= PS_TEXT_LINE_SIZE_MAX)
        return ps_fail(err, "%s: line %ju is over the limit of 8 MiB, or its quote is never closed",
                       l->text.name, (uintmax_t)l->number + 1);
    if (ps_stream_peek(&l->text, size + 1, err) < 0)
        return -1;
    /* Doubling keeps the time to search a long line in proportion. */
    if (size >= 1 << 16)
        peek_deferring_failure(l, PS_MIN(2 * size, PS_TEXT_LINE_SIZE_MAX));
    return 0;
}

void ps_lines_read_ahead(struct ps_lines *l, size_t size)
{
    while (l->text.ahead.size < size && !l->text.has_ended && !l->has_failed &&
           ps_stream_is_ready(l->raw))
        peek_deferring_failure(l, l->text.ahead.size + 1);
}

int ps_lines_next(struct ps_lines *l, struct ps_span *line, struct ps_error *err)
{
    l->blank_count = 0;
    for (struct ps_span *ahead = &l->text.ahead;;) {
        const uint8_t *end = ahead->size ? memchr(ahead->data, '\n', ahead->size) : NULL;
        if (!end && l->text.has_ended)
            return 0;
        if (!end) {
            if (ps_lines_extend(l, err) < 0)
                return -1;
            continue;
        }
        size_t size = (size_t)(end - ahead->data);
        *line = ps_string_trim((struct ps_span){ahead->data, size});
        ps_stream_skip(&l->text, size + 1);
        l->number++;
        if (line->size > 0 && !ps_lines_is_comment(*line))
            return 1;
        l->blank_count = line->size == 0 ? l->blank_count + 1 : 0;
    }
}
