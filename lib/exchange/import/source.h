/* What the importers of each format share. */
#pragma once

#include "exchange/import.h"
#include "exchange/import/member.h"
#include "format/shard_writer.h"

/* A member's kind is one of the formats, or this. */
enum { PS_MEMBER_CLASS_NAMES = -1 };

struct ps_source {
    const struct ps_import *import;
    struct ps_arena arena;
    struct ps_members members;
    enum ps_import_format format; /* of every member with data */
    size_t ignored_count;

    struct ps_field fields[3];
    struct ps_schema schema;
    uint64_t record_count;
};

/* The first bytes of a member, padded with zeros. */
struct ps_start {
    uint8_t bytes[32];
};

/* PS_IMPORT_CIFAR10, PS_IMPORT_CIFAR100, PS_MEMBER_CLASS_NAMES, or 0. */
int ps_cifar_recognise(const struct ps_member *member);

bool ps_idx_has_header(const struct ps_start *start);
bool ps_idx_is_whole(const struct ps_start *start, uint64_t size);

/* `describe` fills in the schema, and `copy` writes the records. */
PS_MUST_CHECK int ps_cifar_describe(struct ps_source *source, struct ps_error *err);
PS_MUST_CHECK int ps_cifar_copy(struct ps_source *source, struct ps_shard_writer *writer,
                                struct ps_error *err);
PS_MUST_CHECK int ps_idx_describe(struct ps_source *source, struct ps_error *err);
PS_MUST_CHECK int ps_idx_copy(struct ps_source *source, struct ps_shard_writer *writer,
                              struct ps_error *err);

/* Names a label's classes from text, which it cuts up at the separators. Blank names are dropped.
 */
PS_MUST_CHECK int ps_source_name_classes(struct ps_source *source, struct ps_field *label,
                                         char *text, const char *separators, struct ps_error *err);
