#include "import/detect/image_tables.h"

#include "import/detect/data_split.h"
#include "import/detect/file_format.h"
#include "import/readers/image_table/matching.h"

#define FORMAT_NAME "images-csv"

struct search {
    struct ps_source *source;
    struct ps_data_split split;
};

static enum ps_import_split split_of_image(const char *path)
{
    return ps_data_split_of_path(path, PS_IMPORT_IMAGES_CSV);
}

/* The labels in a competition's sample_submission.csv are placeholders. */
static int visit(void *context, const struct ps_walk_entry *entry)
{
    struct search *s = context;
    struct ps_sink *sink = &s->source->sink;
    int kind;
    if (ps_detect_file_kind(sink->import, entry, &kind, sink->err) < 0)
        return -1;
    if (kind == PS_IMPORT_IMAGES)
        return ps_image_table_add_image(&s->source->image_table, entry->path, sink->err);
    if (!ps_detect_is_table(entry, kind) ||
        (!entry->is_named && strcasestr(entry->base, "submission")))
        return 0;
    int is_selected = ps_data_split_select(&s->split, entry->path, PS_IMPORT_CSV);
    return is_selected > 0 ? ps_image_table_add_csv(&s->source->image_table, sink, entry)
                           : is_selected;
}

static bool have_same_columns(const struct ps_image_csv *a, const struct ps_image_csv *b)
{
    for (size_t i = 0; i < a->names.count; i++)
        if (!ps_texts_has(&b->names, a->names.items[i]))
            return false;
    return a->names.count == b->names.count;
}

static int match_files(struct ps_image_index *index)
{
    const struct ps_image_table *table = index->table;
    const struct ps_image_csv *first = NULL;
    for (struct ps_image_csv *f = table->files; f < table->files + table->file_count; f++) {
        int found = ps_image_index_find_key(index, f);
        if (found < 0)
            return -1;
        f->is_used = found;
        if (!f->is_used)
            continue;
        first = first ? first : f;
        if (!have_same_columns(first, f))
            return ps_fail_usage(index->sink->err,
                                 "both %s and %s name the images, and they have different columns; "
                                 "name one of them, and the images' folder",
                                 first->name, f->name);
        enum ps_import_split split = ps_data_split_of_path(f->path, PS_IMPORT_CSV);
        if (ps_image_index_match(index, f, split ? split : index->sink->import->split) < 0)
            return -1;
    }
    return 0;
}

/* Where a file's name gives no split, the folders of its images do. */
static int select_images(struct search *s)
{
    struct ps_image_table *table = &s->source->image_table;
    for (struct ps_listed_image *i = table->images; i < table->images + table->image_count; i++) {
        int is_selected = i->row != NULL;
        if (i->row && !ps_data_split_of_path(table->files[i->row->file].path, PS_IMPORT_CSV))
            is_selected = ps_data_split_select(&s->split, i->path, PS_IMPORT_IMAGES_CSV);
        if (is_selected < 0)
            return -1;
        i->row = is_selected ? i->row : NULL;
        table->matched_count += (size_t)is_selected;
    }
    return 0;
}

/* Another table may be a list of the classes, but also a part of the data whose images are missing.
 * As for any file that may hold records, only --format lets it be ignored. */
static int check_unused_files(const struct ps_image_table *table, const struct ps_sink *sink)
{
    for (const struct ps_image_csv *f = table->files; f < table->files + table->file_count; f++) {
        if (f->is_used)
            continue;
        if (f->is_named || !sink->import->format || table->matched_count == 0)
            return ps_fail_usage(
                sink->err,
                "%s is CSV, and no column of it names the images beside it in most "
                "rows; name the files to import, or choose their format with --format",
                f->name);
        ps_log_printf(sink->log, PS_LOG_NOTE, "%s does not name the images, so it is ignored",
                      f->name);
    }
    return 0;
}

static bool may_have_tables(const struct ps_source *source)
{
    const char *origin = ps_sink_option(&source->sink, NULL, PS_ORIGIN_FORMAT);
    bool is_either = source->format == PS_IMPORT_IMAGES || source->format == PS_IMPORT_CSV;
    return source->format == PS_IMPORT_IMAGES_CSV ||
           (is_either && !source->import->format && origin && strcmp(origin, FORMAT_NAME) == 0);
}

int ps_detect_image_tables(struct ps_walk *walk, struct ps_source *source)
{
    struct ps_image_table *table = &source->image_table;
    struct ps_sink *sink = &source->sink;
    if (!may_have_tables(source))
        return 0;
    table->is_sought = true;
    struct search search = {.source = source, .split = {.sink = sink}};
    struct ps_image_index index = {.table = table, .sink = sink, .split_of = split_of_image};
    int result = ps_walk_run(walk, visit, &search);
    if (result == 0 && table->image_count > 0 &&
        (ps_image_index_build(&index) < 0 || match_files(&index) < 0 || select_images(&search) < 0))
        result = -1;
    ps_image_index_free(&index);
    if (result < 0)
        return -1;
    if (table->matched_count == 0 && !source->import->format) {
        source->format = table->image_count > 0 ? PS_IMPORT_IMAGES : source->format;
        return 0;
    }
    if (check_unused_files(table, sink) < 0)
        return -1;
    if (table->matched_count == 0)
        return ps_fail_usage(sink->err, "--format: there is no CSV file that names an image");
    source->format = PS_IMPORT_IMAGES_CSV;
    if (sink->is_inferring)
        ps_sink_store_option(sink, PS_ORIGIN_FORMAT, FORMAT_NAME);
    return 0;
}
