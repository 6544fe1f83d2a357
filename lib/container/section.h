/* The container format of shards and checkpoints: a sequence of checksummed sections.
 *
 * A section is a skippable zstd frame with our metadata, and then perhaps ordinary zstd frames,
 * so `zstd -t` and `zstd -d` work on our files. Checksums cover every byte, and tie each section to
 * its position and to its file's first section. pskit-shard(5) gives the bytes. A reader or a
 * writer belongs to one thread. */
#pragma once

#include "container/compression.h"
#include "os/writeback.h"

#define PS_TAG(a, b, c, d)                                                                         \
    ((uint32_t)(a) | (uint32_t)(b) << 8 | (uint32_t)(c) << 16 | (uint32_t)(d) << 24)
#define PS_TAG_SHARD PS_TAG('S', 'H', 'R', 'D')
#define PS_TAG_CHECKPOINT PS_TAG('C', 'K', 'P', 'T')

#define PS_SECTION_SIZE_MAX PS_CONTENT_SIZE_MAX /* of metadata, and of contents */
enum { PS_SECTION_OVERHEAD = 44 };              /* the skippable frame, without metadata */

struct ps_section {
    uint32_t tag;
    uint64_t index;
    struct ps_span meta;
    struct ps_span packed; /* the zstd frames */
    size_t raw_size;       /* of the frames' contents */
    uint64_t checksum;
    size_t stored_size;
};

/* Writes or reads sections in order. Starts zeroed but for its file. After the first section,
 * whose index is 0, salt is that section's checksum, and seeds the checksums of the others. */
struct ps_sections {
    struct ps_file file;
    uint64_t salt, index, offset;
    uint32_t format; /* as ps_sections_read_first found it */
    struct ps_buffer bytes;
    struct ps_compressor compressor;
    struct ps_writeback *writeback; /* NULL, or borrowed for a file that will be synced */
    /* If set, this is called in place of ps_file_read. */
    ssize_t (*read)(void *context, void *out, size_t size, struct ps_error *err);
    void *context;
};

/* Leaves the file open. */
void ps_sections_free(struct ps_sections *sections);

/* Takes the section's tag and meta, and fills in the rest. raw may be empty. */
PS_MUST_CHECK int ps_sections_write(struct ps_sections *sections, struct ps_section *section,
                                    struct ps_span raw, struct ps_error *err);

/* Likewise for four-byte words, which are stored as ps_compress_words does. */
PS_MUST_CHECK int ps_sections_write_words(struct ps_sections *sections, struct ps_section *section,
                                          struct ps_span words, struct ps_error *err);

/* Likewise for contents that are compressed already: it also takes packed and raw_size. */
PS_MUST_CHECK int ps_sections_write_packed(struct ps_sections *sections, struct ps_section *section,
                                           struct ps_error *err);

/* Reads the first section, which must have that tag and a format version of 1 to version_max, and
 * leaves the cursor behind that number. */
PS_MUST_CHECK int ps_sections_read_first(struct ps_sections *sections, uint32_t tag,
                                         uint32_t version_max, struct ps_cursor *meta,
                                         struct ps_error *err);

/* The section's spans are valid until the next call. */
PS_MUST_CHECK int ps_sections_read(struct ps_sections *sections, struct ps_section *section,
                                   struct ps_error *err);

/* Fails if the file has more bytes. */
PS_MUST_CHECK int ps_sections_read_end(struct ps_sections *sections, struct ps_error *err);

/* Whether the bytes are exactly one valid section. */
bool ps_section_parse(struct ps_span bytes, uint64_t salt, struct ps_section *section);

/* Both always fail: the file is damaged at that offset, or at the section that was read last. */
PS_MUST_CHECK int ps_section_fail_at(const struct ps_file *file, uint64_t offset,
                                     struct ps_error *err);
PS_MUST_CHECK int ps_sections_reject(const struct ps_sections *sections,
                                     const struct ps_section *section, struct ps_error *err);

uint64_t ps_checksum(struct ps_span bytes, uint64_t seed);
