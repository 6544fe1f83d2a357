/* Reads MovieLens's files, whose cells have :: between them. Each rating is a record. If users.dat
 * or movies.dat is imported too, the rating gets the columns of its user or its movie. */
#include "import/readers/reader.h"

#include "import/parallel/text_blocks.h"
#include "import/readers/movielens/table.h"

/* A column, and the kind of cell that it gets. */
struct target {
    struct ps_column *column;
    enum ps_cell_kind kind;
};

/* The users or the movies, by id. */
struct side_table {
    const char *name, *noun; /* of the file, which is NULL if there is none, and of a row */
    size_t width;            /* without the id */
    struct target *targets;  /* [width] */
    struct ps_dictionary ids;
    struct ps_span **rows; /* [ids.count][width] */
    size_t row_count;
};

/* What all files of a pass share. Threads only read it. */
struct join {
    struct ps_sink *sink;
    struct ps_arena arena;
    struct side_table sides[2]; /* by the position of their id in a rating */
    size_t width;               /* of the files with the records */
    const char *first_name;
};

struct reader {
    struct ps_sink *sink;
    struct ps_lines *lines;
    const struct join *join;
    const struct ps_movielens_table *table;
    const struct target *targets;
};

static bool is_named(const struct ps_column *column, const char *names)
{
    return ps_string_is_one_of(ps_text_span(column->source), names);
}

/* MovieLens's columns are known by their names, which may also be those of --columns. */
static int find_target(struct ps_sink *sink, const char *name, struct target *target)
{
    struct ps_column *column = ps_columns_get(sink, ps_text_span(name));
    if (!column)
        return -1;
    bool is_text = is_named(column, "title tag zip_code zip-code zipcode zip");
    *target = (struct target){.column = column, .kind = is_text ? PS_CELL_STRING : PS_CELL_TOKEN};
    column->may_be_raw = is_text; /* a title such as [REC] is no list */
    column->is_list = is_named(column, "genres");
    if (is_named(column, "timestamp"))
        column->time_format = "s";
    if (is_named(column, "rating") && sink->labels.count + sink->targets.count == 0 &&
        !column->is_dropped)
        column->role = PS_FIELD_TARGET;
    return 0;
}

static struct target *find_targets(struct join *join, const char *const *names, size_t count)
{
    struct ps_sink *sink = join->sink;
    struct target *targets = ps_arena_allocate(&join->arena, count, sizeof *targets, sink->err);
    for (size_t i = 0; targets && i < count; i++)
        if (find_target(sink, names[i], &targets[i]) < 0)
            return NULL;
    return targets;
}

static int put_cells(struct ps_sink *sink, const struct target *targets,
                     const struct ps_span *cells, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct ps_column *column = ps_sink_column(sink, targets[i].column);
        struct ps_span cell = cells[i];
        if (column->cell.kind)
            return ps_fail_usage(sink->err, "two columns are named `%s`", column->source);
        if (column->is_list && ps_string_is(cell, "(no genres listed)"))
            cell.size = 0;
        ps_sink_put(sink, column, ps_cell_of_bytes(targets[i].kind, cell));
    }
    return 0;
}

static int put_line(const struct reader *r, struct ps_span line)
{
    struct ps_span cells[PS_MOVIELENS_WIDTH_MAX];
    if (ps_movielens_table_split(r->table, line, cells, r->sink->err) < 0 ||
        put_cells(r->sink, r->targets, cells, r->table->width) < 0)
        return -1;
    for (size_t i = 0; i < PS_COUNT_OF(r->join->sides); i++) {
        const struct side_table *side = &r->join->sides[i];
        if (!side->name)
            continue;
        int64_t row = ps_dictionary_find(&side->ids, cells[i]);
        if (row < 0)
            return ps_fail(r->sink->err, "the %s %s is not in %s", side->noun,
                           ps_string_quote(cells[i]).text, side->name);
        if (put_cells(r->sink, side->targets, side->rows[row], side->width) < 0)
            return -1;
    }
    return 0;
}

static int read_line(void *parser)
{
    struct reader *r = parser;
    struct ps_span line;
    int found = ps_parser_next_line(r->lines, r->sink, &line);
    if (found <= 0)
        return found;
    return ps_sink_end_record(r->sink, put_line(r, line)) < 0 ? -1 : 1;
}

static void fork_reader(void *copy, const void *parser, struct ps_lines *lines,
                        struct ps_sink *sink)
{
    struct reader *fork = copy;
    *fork = *(const struct reader *)parser;
    fork->sink = sink;
    fork->lines = lines;
}

static void free_reader(void *parser)
{
}

/* --columns comes first, then a header, then the names that --like's data had. */
static int choose_names(struct join *join, const struct ps_movielens_table *table,
                        struct ps_texts *names)
{
    const struct ps_import *options = join->sink->import;
    struct ps_error *err = join->sink->err;
    if (ps_string_split(names, &join->arena, options->columns, ",", err) < 0)
        return -1;
    bool recalls = options->like && !options->columns && !table->has_header;
    for (size_t i = 0; recalls && i < options->like->import_options.count; i++) {
        const struct ps_setting *option = &options->like->import_options.items[i];
        if (strcmp(option->key, "column") == 0 &&
            ps_texts_add(names, &join->arena, option->value, err) < 0)
            return -1;
    }
    if (!options->columns && names->count != table->width)
        *names = table->names;
    if (names->count != table->width)
        return ps_fail_usage(err, "%s has %zu cells in a row%s; name them with --columns",
                             table->raw.name, table->width,
                             options->columns ? "" : ", and is not one of MovieLens's tables");
    return 0;
}

static int note_first_file(struct join *join, const struct ps_movielens_table *table,
                           const struct target *targets)
{
    struct ps_sink *sink = join->sink;
    if (join->first_name && join->width != table->width)
        return ps_fail(sink->err, "%s has %zu columns, and %s has %zu", table->raw.name,
                       table->width, join->first_name, join->width);
    for (size_t i = 0; !join->first_name && sink->is_inferring && i < table->width; i++)
        if (ps_texts_add(&sink->header, &sink->arena, targets[i].column->source, sink->err) < 0)
            return -1;
    join->first_name = join->first_name ? join->first_name : table->raw.name;
    join->width = table->width;
    return 0;
}

static int read_records(struct join *join, struct ps_movielens_table *table)
{
    static const struct ps_parser_methods methods = {
        .size = sizeof(struct reader), .next = read_line, .fork = fork_reader, .free = free_reader};
    struct ps_texts names = {0};
    if (choose_names(join, table, &names) < 0)
        return -1;
    struct reader r = {.sink = join->sink,
                       .lines = &table->lines,
                       .join = join,
                       .table = table,
                       .targets = find_targets(join, names.items, names.count)};
    if (!r.targets || note_first_file(join, table, r.targets) < 0)
        return -1;
    return ps_text_blocks_read(&methods, &r, r.lines, r.sink, false);
}

static int add_side_row(struct join *join, struct side_table *side,
                        const struct ps_movielens_table *table, struct ps_span line)
{
    struct ps_error *err = join->sink->err;
    struct ps_span *cells = ps_arena_allocate(&join->arena, table->width, sizeof *cells, err);
    line.data = cells ? ps_arena_copy(&join->arena, line.data, line.size, err) : NULL;
    if (!line.data || ps_movielens_table_split(table, line, cells, err) < 0)
        return -1;
    int64_t row = ps_dictionary_add(&side->ids, cells[0], err);
    if (row >= 0 && (size_t)row < side->row_count)
        return ps_fail(err, "the %s %s comes twice", side->noun, ps_string_quote(cells[0]).text);
    if (row < 0 ||
        !ps_arena_push(&join->arena, &side->rows, &side->row_count, sizeof(struct ps_span *), err))
        return -1;
    side->rows[row] = cells + 1;
    return 0;
}

static int read_side_table(struct join *join, struct ps_movielens_table *table)
{
    struct ps_error *err = join->sink->err;
    struct side_table *side = &join->sides[table->kind == PS_MOVIELENS_MOVIES];
    if (side->name)
        return ps_fail_usage(err, "both %s and %s describe each %s; name the files to import",
                             side->name, table->raw.name, side->noun);
    side->name = table->raw.name;
    side->width = table->width - 1;
    side->targets = find_targets(join, table->names.items + 1, side->width);
    if (!side->targets)
        return -1;
    struct ps_span line;
    int found = ps_lines_next(&table->lines, &line, err);
    for (; found > 0; found = ps_lines_next(&table->lines, &line, err))
        if (add_side_row(join, side, table, line) < 0)
            return ps_fail_prefix(err, "%s: line %ju", side->name, (uintmax_t)table->lines.number);
    return found;
}

/* What to do with each file, once it is known which kind of table gives the records. */
typedef int table_reader(struct join *join, struct ps_movielens_table *table,
                         enum ps_movielens_kind *main_kind);

static int note_kind(struct join *join, struct ps_movielens_table *table,
                     enum ps_movielens_kind *main_kind)
{
    *main_kind = PS_MIN(*main_kind, table->kind);
    if (table->is_latin1 && !join->sink->is_inferring)
        ps_log_printf(join->sink->log, PS_LOG_NOTE, "%s is not UTF-8, so it is read as Latin-1",
                      table->raw.name);
    return 0;
}

/* So that the records' own columns come first in the schema. */
static int add_main_columns(struct join *join, struct ps_movielens_table *table,
                            enum ps_movielens_kind *main_kind)
{
    struct ps_texts names = {0};
    if (table->kind != *main_kind)
        return 0;
    return choose_names(join, table, &names) == 0 && find_targets(join, names.items, names.count)
               ? 0
               : -1;
}

static int read_other(struct join *join, struct ps_movielens_table *table,
                      enum ps_movielens_kind *main_kind)
{
    struct ps_sink *sink = join->sink;
    if (table->kind == *main_kind)
        return 0;
    if (table->kind >= PS_MOVIELENS_MOVIES && *main_kind <= PS_MOVIELENS_TAGS)
        return read_side_table(join, table);
    if (table->kind != PS_MOVIELENS_TAGS)
        return ps_fail_usage(sink->err,
                             "%s is another table than the other files, and cannot be joined to "
                             "ratings; name the files to import",
                             table->raw.name);
    if (!sink->is_inferring)
        ps_log_printf(sink->log, PS_LOG_NOTE,
                      "%s holds tags and not ratings, so it is left out; import it on its own",
                      table->raw.name);
    return 0;
}

static int read_main(struct join *join, struct ps_movielens_table *table,
                     enum ps_movielens_kind *main_kind)
{
    return table->kind == *main_kind ? read_records(join, table) : 0;
}

int ps_movielens_read(struct ps_source *source)
{
    static table_reader *const stages[] = {note_kind, add_main_columns, read_other, read_main};
    struct join join = {.sink = &source->sink, .sides = {{.noun = "user"}, {.noun = "movie"}}};
    enum ps_movielens_kind main_kind = PS_MOVIELENS_USERS;
    int result = 0;
    for (size_t stage = 0; stage < PS_COUNT_OF(stages); stage++) {
        for (size_t i = 0; result == 0 && i < source->files.count; i++) {
            struct ps_movielens_table table;
            result = ps_movielens_table_open(&table, &source->files.items[i], join.sink);
            if (result == 0)
                result = stages[stage](&join, &table, &main_kind);
            ps_movielens_table_close(&table);
        }
    }
    for (size_t i = 0; i < PS_COUNT_OF(join.sides); i++)
        ps_dictionary_free(&join.sides[i].ids);
    ps_arena_free(&join.arena);
    return result;
}
