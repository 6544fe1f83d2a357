#include "import/readers/image_table/matching.h"

#include "base/canonical_id.h"

#include <stdlib.h>

/* The text in Unicode's composed form, with slashes for Windows's backslashes. */
static struct ps_span normalise(struct ps_buffer *out, struct ps_span text)
{
    struct ps_span path = ps_string_normalise(out, text, false);
    for (size_t i = 0; i < path.size; i++)
        out->data[i] = out->data[i] == '\\' ? '/' : out->data[i];
    return path;
}

/* Removes and returns the last part of a path. Parts such as . and .. say nothing of an image. */
static struct ps_span take_last_part(struct ps_span *path)
{
    struct ps_span part = {path->data, 0};
    while (path->size > 0 && (part.size == 0 || ps_string_is_one_of(part, ". .."))) {
        const uint8_t *slash = memrchr(path->data, '/', path->size);
        part = ps_string_between(slash ? slash + 1 : path->data, path->data + path->size);
        path->size -= part.size + (slash != NULL);
    }
    part.size = ps_string_is_one_of(part, ". ..") ? 0 : part.size;
    return part;
}

/* `folder` may be NULL. The result is in index->key. */
static struct ps_span key_of(struct ps_image_index *index, const struct ps_span *folder,
                             struct ps_span base)
{
    struct ps_id_buffer canonical;
    struct ps_span stem = ps_id_canonical(ps_image_table_stem(base), &canonical);
    index->key.size = 0;
    if (folder) {
        ps_put_bytes(&index->key, folder->data, folder->size);
        ps_put_u8(&index->key, '/');
    }
    ps_put_bytes(&index->key, stem.data, stem.size);
    return ps_buffer_span(&index->key);
}

static int check_memory(const struct ps_image_index *index)
{
    bool has_failed = index->key.failed || index->cell.failed || index->path.failed;
    return has_failed ? ps_fail(index->sink->err, "out of memory") : 0;
}

static int add_entry(struct ps_image_index *index, struct ps_span key, size_t entry)
{
    struct ps_error *err = index->sink->err;
    int64_t number = ps_dictionary_add(&index->names, key, err);
    if (number < 0 || ps_grow(&index->last_entries, &index->name_capacity, index->names.count,
                              sizeof *index->last_entries, err) < 0)
        return -1;
    index->earlier_entries[entry] = index->last_entries[number];
    index->last_entries[number] = entry + 1;
    return 0;
}

int ps_image_index_build(struct ps_image_index *index)
{
    size_t count = index->table->image_count;
    index->earlier_entries =
        ps_allocate(2 * count, sizeof *index->earlier_entries, index->sink->err);
    if (!index->earlier_entries)
        return -1;
    for (size_t i = 0; i < count; i++) {
        struct ps_span path = normalise(&index->path, ps_text_span(index->table->images[i].path));
        struct ps_span base = take_last_part(&path), folder = take_last_part(&path);
        if (add_entry(index, key_of(index, NULL, base), 2 * i) < 0 ||
            add_entry(index, key_of(index, &folder, base), 2 * i + 1) < 0)
            return -1;
    }
    return check_memory(index);
}

void ps_image_index_free(struct ps_image_index *index)
{
    ps_dictionary_free(&index->names);
    free(index->last_entries);
    free(index->earlier_entries);
    ps_buffer_free(&index->key);
    ps_buffer_free(&index->cell);
    ps_buffer_free(&index->path);
}

/* The number of the name under which the cell's images are, or -1. The user may have named the
 * images' own folder, which their paths then lack. */
static int64_t find_name(struct ps_image_index *index, struct ps_span cell)
{
    struct ps_span path = normalise(&index->cell, cell);
    struct ps_span base = take_last_part(&path), folder = take_last_part(&path);
    if (base.size == 0)
        return -1;
    int64_t number =
        ps_dictionary_find(&index->names, key_of(index, folder.size > 0 ? &folder : NULL, base));
    if (number >= 0 || folder.size == 0)
        return number;
    folder.size = 0;
    return ps_dictionary_find(&index->names, key_of(index, &folder, base));
}

/* Counts the names that a column gives. Row numbers may match numbered files by chance, so a name
 * counts for more with an extension or a folder. */
static size_t score_column(struct ps_image_index *index, const struct ps_image_csv *file,
                           size_t column, bool *is_counted, size_t *found_count)
{
    size_t score = 0;
    memset(is_counted, 0, index->names.count);
    *found_count = 0;
    for (size_t i = 0; i < file->row_count; i++) {
        const struct ps_span *cells = file->rows[i].cells;
        int64_t number = cells ? find_name(index, cells[column]) : -1;
        *found_count += number >= 0;
        if (number < 0 || is_counted[number])
            continue;
        is_counted[number] = true;
        bool is_file_name = ps_image_table_stem(cells[column]).size < cells[column].size ||
                            memchr(cells[column].data, '/', cells[column].size);
        score += is_file_name ? 2 : 1;
    }
    return score;
}

static bool name_same_images(struct ps_image_index *index, const struct ps_image_csv *file,
                             size_t column, size_t other)
{
    for (size_t i = 0; i < file->row_count; i++) {
        const struct ps_span *cells = file->rows[i].cells;
        if (cells && find_name(index, cells[column]) != find_name(index, cells[other]))
            return false;
    }
    return true;
}

static bool is_given_role(const struct ps_sink *sink, const char *name)
{
    struct ps_column column = {.source = name, .name = name};
    return strcasecmp(name, "label") == 0 || ps_column_matches_any(&column, &sink->labels) ||
           ps_column_matches_any(&column, &sink->targets) ||
           ps_column_matches_any(&column, &sink->drop);
}

int ps_image_index_find_key(struct ps_image_index *index, struct ps_image_csv *file)
{
    bool *is_counted = ps_allocate(index->names.count, sizeof *is_counted, index->sink->err);
    if (!is_counted)
        return -1;
    size_t best_score = 0, rival = SIZE_MAX, found_count;
    for (size_t i = 0; i < file->names.count; i++) {
        size_t score = score_column(index, file, i, is_counted, &found_count);
        if (2 * found_count <= file->row_count || is_given_role(index->sink, file->names.items[i]))
            continue;
        if (score == best_score && !name_same_images(index, file, file->key, i))
            rival = i;
        if (score > best_score) {
            best_score = score;
            file->key = i;
            rival = SIZE_MAX;
        }
    }
    free(is_counted);
    if (rival != SIZE_MAX)
        return ps_fail_usage(index->sink->err,
                             "%s: both `%s` and `%s` may name the images; give the other to "
                             "--drop, --label or --target",
                             file->name, file->names.items[file->key], file->names.items[rival]);
    return check_memory(index) < 0 ? -1 : best_score > 0;
}

/* How well an image suits a cell with its name: by their folders, then by the extension, then by
 * the split. */
static size_t score_image(struct ps_image_index *index, struct ps_span cell, const char *path,
                          enum ps_import_split split)
{
    struct ps_span wanted = normalise(&index->cell, cell);
    struct ps_span found = normalise(&index->path, ps_text_span(path));
    size_t score = split && index->split_of(path) == split ? 2 : 1;
    for (size_t depth = 0;; depth++) {
        struct ps_span a = take_last_part(&wanted), b = take_last_part(&found);
        bool are_same = a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
        if (a.size == 0 || b.size == 0 || (depth > 0 && !are_same))
            return score;
        if (are_same)
            score += depth == 0 ? 2 : 4;
    }
}

static int match_row(struct ps_image_index *index, const struct ps_image_csv *file,
                     struct ps_image_row *row, enum ps_import_split split)
{
    struct ps_image_table *table = index->table;
    struct ps_error *err = index->sink->err;
    struct ps_span cell = row->cells[file->key];
    int64_t number = find_name(index, cell);
    if (number < 0) {
        row->error = ps_arena_print(&table->arena, err, "there is no image `%s`",
                                    ps_string_quote(cell).text);
        return row->error ? 0 : -1;
    }
    size_t entry = index->last_entries[number], best_score = 0;
    struct ps_listed_image *best = &table->images[(entry - 1) / 2], *rival = NULL;
    for (; entry > 0; entry = index->earlier_entries[entry - 1]) {
        struct ps_listed_image *image = &table->images[(entry - 1) / 2];
        size_t score = score_image(index, cell, image->path, split);
        rival = score == best_score ? image : rival;
        if (score > best_score) {
            best_score = score;
            best = image;
            rival = NULL;
        }
    }
    if (rival)
        return ps_fail_usage(err,
                             "%s: line %ju: `%s` may be %s or %s; name the images' folder, or "
                             "choose with --split",
                             file->name, (uintmax_t)row->line, ps_string_quote(cell).text,
                             rival->path, best->path);
    if (best->row) {
        row->error = ps_arena_print(&table->arena, err, "%s has a row already, on line %ju of %s",
                                    best->path, (uintmax_t)best->row->line,
                                    table->files[best->row->file].name);
        return row->error ? 0 : -1;
    }
    best->row = row;
    return 0;
}

int ps_image_index_match(struct ps_image_index *index, struct ps_image_csv *file,
                         enum ps_import_split split)
{
    for (size_t i = 0; i < file->row_count; i++)
        if (file->rows[i].cells && match_row(index, file, &file->rows[i], split) < 0)
            return -1;
    return check_memory(index);
}
