#include "import/detect/dataset_format.h"

#include "import/detect/file_format.h"

enum { FILES_MAX = 256, UNPACKED_SIZE_MAX = 32 << 20 };

struct counter {
    struct ps_walk *walk;
    struct ps_arena arena;
    size_t counts[PS_IMPORT_FORMAT_COUNT], total;
    const char *examples[PS_IMPORT_FORMAT_COUNT];
    const char *last_path;
    int last_kind;
    size_t pair_count; /* of files that make a sample with the one before */
};

const char *ps_format_name(enum ps_import_format format)
{
    static const char *const names[PS_IMPORT_FORMAT_COUNT] = {
        "",         "CSV",   "TSV",    "JSON Lines", "libsvm",   "libfm",     "TFRecord",
        "RecordIO", "NumPy", "images", "WebDataset", "CIFAR-10", "CIFAR-100", "IDX"};
    return names[format];
}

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

static int count_entry(void *context, const struct ps_walk_entry *entry, struct ps_error *err)
{
    struct counter *c = context;
    int kind;
    if (ps_detect_file_kind(c->walk->import, entry, &kind, err) < 0)
        return -1;
    c->pair_count += makes_pair(c, entry, kind);
    c->last_kind = kind;
    if (!(c->last_path = ps_arena_print(&c->arena, err, "%s", entry->path)))
        return -1;
    if (kind > 0 && c->counts[kind]++ == 0 &&
        !(c->examples[kind] = ps_arena_print(&c->arena, err, "%s", entry->stream->name)))
        return -1;
    c->total += kind > 0 || c->pair_count > 0;
    bool is_in_large_file =
        !entry->stream->has_ended && entry->is_in_archive && kind > 0 && kind < PS_IMPORT_NUMPY;
    return c->total >= FILES_MAX || is_in_large_file ||
           (c->total > 0 && c->walk->unpacked_size > UNPACKED_SIZE_MAX);
}

/* A few images beside a table are pictures of it, and a few tables beside images are notes. */
static int choose(struct counter *c, enum ps_import_format *format, struct ps_error *err)
{
    size_t image_count = c->counts[PS_IMPORT_IMAGES], other_count = 0;
    for (size_t kind = 0; kind < PS_IMPORT_FORMAT_COUNT; kind++)
        other_count += kind == PS_IMPORT_IMAGES ? 0 : c->counts[kind];
    *format = c->pair_count > 0 && 4 * c->pair_count >= image_count + other_count
                  ? PS_IMPORT_WEBDATASET
              : image_count > 2 * other_count ? PS_IMPORT_IMAGES
                                              : PS_IMPORT_AUTO;
    if (*format)
        return 0;
    for (enum ps_import_format kind = 0; kind < PS_IMPORT_FORMAT_COUNT; kind++) {
        if (c->counts[kind] == 0 || (kind == PS_IMPORT_IMAGES && image_count < other_count))
            continue;
        if (*format)
            return ps_fail_usage(err,
                                 "%s (%s) and %s (%s) are in different formats; name the files, or "
                                 "choose with --format",
                                 c->examples[*format], ps_format_name(*format), c->examples[kind],
                                 ps_format_name(kind));
        *format = kind;
    }
    *format = *format ? *format : PS_IMPORT_IDX; /* CIFAR has no mark, so it may be that */
    return 0;
}

int ps_detect_dataset_format(struct ps_walk *walk, enum ps_import_format *format,
                             struct ps_error *err)
{
    struct counter c = {walk};
    int result = ps_walk_run(walk, count_entry, &c, err) < 0 ? -1 : choose(&c, format, err);
    ps_arena_free(&c.arena);
    return result;
}
