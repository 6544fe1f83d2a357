#include "exchange/import/source.h"

#include "base/text.h"

#include <string.h>

static int recognise(const struct ps_source *source, const struct ps_member *member,
                     const struct ps_start *start)
{
    int cifar = ps_cifar_recognise(member);
    if (cifar == PS_MEMBER_CLASS_NAMES)
        return cifar;
    bool is_cifar_ruled_out = source->import->format == PS_IMPORT_IDX || cifar == 0;
    int found =
        ps_idx_is_whole(start, member->size) || (is_cifar_ruled_out && ps_idx_has_header(start))
            ? PS_IMPORT_IDX
            : cifar;
    return source->import->format && (found || member->is_named) ? (int)source->import->format
                                                                 : found;
}

static enum ps_import_split split_of(const struct ps_member *member)
{
    if (strcasestr(member->base, "train") || strcasestr(member->base, "data_batch"))
        return PS_SPLIT_TRAIN;
    return strcasestr(member->base, "test") || strcasestr(member->base, "t10k") ? PS_SPLIT_TEST
                                                                                : PS_SPLIT_AUTO;
}

static int wants(void *context, struct ps_member *member, struct ps_error *err)
{
    struct ps_source *source = context;
    struct ps_start start = {{0}};
    if (ps_file_read_at(&member->file, start.bytes, PS_MIN(member->size, sizeof start), 0, err) < 0)
        return -1;
    member->kind = recognise(source, member, &start);
    if (member->kind == 0 && start.bytes[0] == 0x80 && split_of(member) != PS_SPLIT_AUTO)
        return ps_fail(err, "%s is a Python pickle; get the binary version of the data set",
                       member->file.name);
    if (member->kind == 0 && member->is_named)
        return ps_fail(
            err, member->size ? "%s is not CIFAR binary or IDX, or it is truncated" : "%s is empty",
            member->file.name);
    source->ignored_count += member->kind == 0;
    unsigned wanted = source->import->split, split = split_of(member);
    bool is_other_split =
        split && wanted != split && wanted != PS_SPLIT_AUTO && wanted != PS_SPLIT_ALL;
    return member->kind == PS_MEMBER_CLASS_NAMES || (member->kind != 0 && !is_other_split);
}

static int settle_format(struct ps_source *source, struct ps_error *err)
{
    const struct ps_member *first = NULL, *by_split[PS_SPLIT_ALL] = {NULL};
    for (size_t i = 0; i < source->members.count; i++) {
        const struct ps_member *member = &source->members.items[i];
        if (member->kind == PS_MEMBER_CLASS_NAMES)
            continue;
        if (first && member->kind != first->kind)
            return ps_fail(err, "%s and %s are in different formats", first->file.name,
                           member->file.name);
        first = first ? first : member;
        by_split[split_of(member)] = member;
    }
    if (!first)
        return ps_fail(err, "found no CIFAR binary or IDX file%s",
                       source->import->split ? " of that --split" : "");
    if (source->import->split == PS_SPLIT_AUTO && by_split[PS_SPLIT_TRAIN] &&
        by_split[PS_SPLIT_TEST])
        return ps_fail_usage(err,
                             "there is both training data (%s) and test data (%s); choose with "
                             "--split train, test or all",
                             by_split[PS_SPLIT_TRAIN]->base, by_split[PS_SPLIT_TEST]->base);
    source->format = (enum ps_import_format)first->kind;
    if (source->import->label && source->format != PS_IMPORT_CIFAR100)
        return ps_fail_usage(
            err, "--label chooses between CIFAR-100's two labels, and this data has no two");
    return 0;
}

int ps_source_name_classes(struct ps_source *source, struct ps_field *label, char *text,
                           const char *separators, struct ps_error *err)
{
    struct ps_texts names = {0};
    while (text) {
        const char *name = ps_text_trim(strsep(&text, separators));
        if (*name && ps_texts_add(&names, &source->arena, name, err) < 0)
            return -1;
    }
    label->class_names = names.items;
    label->class_count = names.count;
    return 0;
}

static int apply_classes(struct ps_source *source, struct ps_error *err)
{
    const char *classes = source->import->classes;
    int position = ps_schema_find(&source->schema, "label");
    if (!classes)
        return 0;
    if (position < 0)
        return ps_fail_usage(err, "--classes is given, but the data has no labels");
    struct ps_field *label = &source->fields[position];
    uint64_t count;
    if (ps_text_to_count(classes, &count)) {
        label->class_names = count == label->class_count ? label->class_names : NULL;
        label->class_count = count;
    } else {
        char *text = ps_text_decode(&source->arena, ps_text_span(classes), err);
        if (!text || ps_source_name_classes(source, label, text, ",\n", err) < 0)
            return -1;
    }
    if (label->class_count == 0 || label->class_count > PS_CLASSES_MAX)
        return ps_fail_usage(err, "--classes: expected 1 to %d classes", PS_CLASSES_MAX);
    return 0;
}

static void report(const struct ps_source *source, const struct ps_log *log)
{
    static const char *const names[] = {NULL, "CIFAR-10", "CIFAR-100", "IDX"};
    struct ps_error text = {0}; /* a sentence that grows */
    for (size_t i = 0; i < source->schema.field_count; i++) {
        const struct ps_field *field = &source->fields[i];
        if (field->role == PS_FIELD_LABEL)
            ps_error_append(&text, "; %s of %zu classes", field->name, field->class_count);
        else
            ps_error_append(&text, "; %s %s %s", field->name, ps_dtype_name(field->dtype),
                            ps_shape_text(&field->shape).text);
    }
    if (source->ignored_count)
        ps_error_append(&text, "; other files ignored: %zu", source->ignored_count);
    ps_log_say(log, PS_LOG_NOTE, "%ju records of %s%s", (uintmax_t)source->record_count,
               names[source->format], text.text);
}

static int convert(struct ps_source *source, const struct ps_file *out, struct ps_error *err)
{
    for (size_t i = 0; i < source->import->paths.count; i++)
        if (ps_members_add(&source->members, source->import->paths.items[i], err) < 0)
            return -1;
    if (settle_format(source, err) < 0)
        return -1;
    bool is_idx = source->format == PS_IMPORT_IDX;
    if ((is_idx ? ps_idx_describe : ps_cifar_describe)(source, err) < 0 ||
        apply_classes(source, err) < 0)
        return -1;
    struct ps_shard_writer *writer = ps_shard_writer_open(out, &source->schema, err);
    if (!writer)
        return -1;
    return ps_shard_writer_close(writer,
                                 (is_idx ? ps_idx_copy : ps_cifar_copy)(source, writer, err), err);
}

static int run(const struct ps_import *import, const struct ps_file *out, const struct ps_log *log,
               struct ps_error *err)
{
    struct ps_source source = {.import = import};
    source.members = (struct ps_members){&source.arena, wants, &source};
    source.schema.fields = source.fields;
    int result = convert(&source, out, err);
    if (result == 0)
        report(&source, log);
    ps_members_close(&source.members);
    ps_arena_free(&source.arena);
    return result;
}

const struct ps_importer ps_importer = {run};
