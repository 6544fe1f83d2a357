#include "import/detect/dataset_format.h"

#include "import/detect/data_split.h"
#include "import/detect/file_format.h"

enum { FILES_MAX = 256, UNPACKED_SIZE_MAX = 32 << 20 };

struct counter {
    struct ps_walk *walk;
    struct ps_arena arena;
    size_t counts[PS_IMPORT_FORMAT_COUNT], total;
    const char *examples[PS_IMPORT_FORMAT_COUNT];
    const char *last_path;
    int last_kind;
    size_t table_count;
    size_t pair_count; /* of files that form a WebDataset sample with the file before */
};

static bool makes_pair(const struct counter *c, const struct ps_walk_entry *entry, int kind)
{
    size_t size = ps_webdataset_key_size(entry->path);
    if (!entry->is_in_archive || !c->last_path || strncmp(c->last_path, entry->path, size + 1) != 0)
        return false;
    bool has_medium = kind == PS_IMPORT_IMAGES || kind == PS_IMPORT_NUMPY ||
                      c->last_kind == PS_IMPORT_IMAGES || c->last_kind == PS_IMPORT_NUMPY;
    return (has_medium && kind != c->last_kind) || ps_filename_has_extension(entry->base, "cls") ||
           ps_filename_has_extension(c->last_path, "cls");
}

static int count_entry(void *context, const struct ps_walk_entry *entry)
{
    struct counter *c = context;
    struct ps_error *err = c->walk->err;
    int kind;
    if (ps_detect_file_kind(c->walk->import, entry, &kind, err) < 0)
        return -1;
    if (kind == PS_IMPORT_PARQUET && ps_data_split_excludes(c->walk->import, entry->path))
        return 0; /* as test.parquet beside train.csv */
    c->pair_count += makes_pair(c, entry, kind);
    c->table_count += ps_detect_is_table(entry, kind);
    c->last_kind = kind;
    c->last_path = ps_arena_print(&c->arena, err, "%s", entry->path);
    if (kind > 0 && c->counts[kind]++ == 0)
        c->examples[kind] = ps_arena_print(&c->arena, err, "%s", entry->stream->name);
    if (!c->last_path || (kind > 0 && !c->examples[kind]))
        return -1;
    c->total += kind > 0 || c->pair_count > 0;
    /* To reach the next file of an archive, all of this file would have to be decompressed. */
    bool is_streamed = kind > 0 && kind != PS_IMPORT_IMAGES && !ps_formats[kind].finish;
    bool is_in_large_file = is_streamed && entry->is_in_archive && !entry->stream->has_ended;
    return c->total >= FILES_MAX || is_in_large_file ||
           (c->total > 0 && c->walk->unpacked_size > UNPACKED_SIZE_MAX);
}

/* A few images beside a CSV file are plots, and a few CSV files beside images are their labels. */
static int choose(struct counter *c, enum ps_import_format *format)
{
    size_t image_count = c->counts[PS_IMPORT_IMAGES], other_count = 0;
    for (size_t kind = 0; kind < PS_IMPORT_FORMAT_COUNT; kind++)
        other_count += kind == PS_IMPORT_IMAGES ? 0 : c->counts[kind];
    *format = image_count > 2 * other_count ? PS_IMPORT_IMAGES : PS_IMPORT_AUTO;
    if (c->pair_count > 0 && 4 * c->pair_count >= image_count + other_count)
        *format = PS_IMPORT_WEBDATASET;
    else if (c->table_count > 0 && image_count >= other_count &&
             other_count == c->counts[PS_IMPORT_CSV])
        *format = PS_IMPORT_IMAGES_CSV;
    if (*format)
        return 0;
    for (enum ps_import_format kind = 0; kind < PS_IMPORT_FORMAT_COUNT; kind++) {
        if (c->counts[kind] == 0 || (kind == PS_IMPORT_IMAGES && image_count < other_count))
            continue;
        if (*format)
            return ps_fail_usage(c->walk->err,
                                 "%s (%s) and %s (%s) are in different formats; name the files, or "
                                 "choose with --format",
                                 c->examples[*format], ps_formats[*format].name, c->examples[kind],
                                 ps_formats[kind].name);
        *format = kind;
    }
    *format = *format ? *format : PS_IMPORT_IDX; /* CIFAR has no magic bytes, so try that */
    return 0;
}

int ps_detect_dataset_format(struct ps_walk *walk, enum ps_import_format *format)
{
    struct counter c = {walk};
    int result = ps_walk_run(walk, count_entry, &c) < 0 ? -1 : choose(&c, format);
    ps_arena_free(&c.arena);
    return result;
}
