#include "data/stream_overlap.h"

#include "data/stream_conversion.h"

#include <unistd.h>

enum { TAIL_COUNT_MAX = 32 };

/* The checksums of the latest records, the newest first. */
struct tail {
    uint64_t checksums[TAIL_COUNT_MAX];
    size_t count;
};

struct search {
    const struct ps_schema *schema;
    struct ps_stream_converter converter;
    struct ps_chunk_decoder decoder;
    struct ps_chunk chunk;
    struct tail of_stream, of_file;
    bool has_met; /* the stream's whole tail, somewhere in the file */
};

static bool decode(struct search *s, struct ps_span packed, size_t record_count)
{
    return ps_chunk_decode(&s->chunk, &s->decoder, s->schema, packed, record_count, 0,
                           &(struct ps_error){0}) == 0;
}

static void add_record(struct tail *tail, const struct search *s, size_t record)
{
    uint64_t checksum = 0;
    for (size_t field = 0; field < s->schema->field_count; field++)
        checksum = ps_checksum(ps_chunk_value(&s->chunk, field, record), checksum);
    memmove(tail->checksums + 1, tail->checksums, sizeof tail->checksums - sizeof checksum);
    tail->checksums[0] = checksum;
    tail->count = PS_MIN(tail->count + 1, TAIL_COUNT_MAX);
}

/* As far as both reach. */
static bool tails_agree(const struct search *s)
{
    size_t count = PS_MIN(s->of_stream.count, s->of_file.count);
    return count > 0 &&
           memcmp(s->of_stream.checksums, s->of_file.checksums, count * sizeof(uint64_t)) == 0;
}

/* Padded or sorted data may end alike by chance, in a few records over and over. */
static bool is_distinctive(const struct tail *tail)
{
    size_t repeat_count = 0;
    for (size_t i = 0; i < tail->count; i++) {
        size_t first = 0;
        while (tail->checksums[first] != tail->checksums[i])
            first++;
        if (first < i)
            repeat_count++;
    }
    return 2 * repeat_count <= tail->count;
}

/* The spool may have been pruned down to a few records. */
static void read_stream_tail(struct search *s, struct ps_spool *spool)
{
    uint64_t end = ps_spool_get_state(spool).record_count;
    struct ps_cursor batch = {0};
    size_t count = PS_MIN(end, TAIL_COUNT_MAX);
    while (count > 0 &&
           ps_spool_read(spool, end - count, count, &batch.rest, &(struct ps_error){0}) < 0)
        count--;
    if (count == 0 || ps_get_u32(&batch) != count || !decode(s, batch.rest, count))
        return;
    for (size_t record = 0; record < count; record++)
        add_record(&s->of_stream, s, record);
}

/* Returns whether the section is valid. */
static bool search_section(struct search *s, struct ps_sections *sections)
{
    struct ps_section section;
    if (sections->index == 0)
        return ps_stream_converter_begin_shard(&s->converter, sections, &(struct ps_error){0}) == 0;
    if (ps_sections_read(sections, &section, &(struct ps_error){0}) < 0)
        return false;
    if (section.tag == PS_TAG_INDEX) /* another shard may follow */
        sections->salt = sections->index = 0;
    if (section.tag != PS_TAG_CHUNK)
        return true;
    size_t count = ps_get_u32(&(struct ps_cursor){.rest = section.meta});
    if (ps_stream_convert(&s->converter, &section.packed, count, &(struct ps_error){0}) < 0 ||
        !decode(s, section.packed, count))
        return false;
    for (size_t record = 0; record < s->chunk.record_count; record++) {
        add_record(&s->of_file, s, record);
        s->has_met |= s->of_file.count >= s->of_stream.count && tails_agree(s);
    }
    return true;
}

enum ps_overlap ps_overlap_find(const struct ps_file *file, struct ps_spool *spool,
                                const struct ps_schema *schema)
{
    struct search s = {.schema = schema, .converter = {schema, &ps_log_null}};
    struct ps_sections sections = {.file = *file};
    off_t start = lseek(file->descriptor, 0, SEEK_CUR);
    int64_t size = ps_file_size(file);
    bool is_valid = true;
    read_stream_tail(&s, spool);
    while (is_valid && start + (int64_t)sections.offset < size)
        is_valid = search_section(&s, &sections);
    lseek(file->descriptor, start, SEEK_SET);
    ps_sections_free(&sections);
    ps_stream_converter_free(&s.converter);
    ps_chunk_free(&s.chunk);
    ps_chunk_decoder_free(&s.decoder);
    if (is_valid && s.of_file.count == 0)
        return PS_OVERLAP_NO_RECORDS;
    if (is_valid && tails_agree(&s))
        return is_distinctive(&s.of_file) ? PS_OVERLAP_AT_END : PS_OVERLAP_POSSIBLE;
    return s.has_met ? PS_OVERLAP_POSSIBLE : PS_OVERLAP_NONE;
}
