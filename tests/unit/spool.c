/* A stream's spool, across restarts. Nothing is read back, so any bytes do for a chunk. */
#include "check.h"

#include "data/stream_spool.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_RECORDS = 10, SEGMENT_RECORDS = 2 * CHUNK_RECORDS };

static const struct ps_schema schema = {&(struct ps_field){"x"}, 1};

struct path {
    char text[PATH_MAX];
};

static struct path segment_path(const char *folder, unsigned first)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%020u", folder, first);
    return path;
}

/* Each start begins a segment. */
static void add_segment(const char *folder, uint64_t position, bool ends)
{
    struct ps_error err;
    struct ps_spool *spool = ps_spool_open(ps_dirfd_path_of(folder), &schema, position, &err);
    require(spool);
    for (size_t i = 0; i < SEGMENT_RECORDS / CHUNK_RECORDS; i++)
        assert_succeeds(ps_spool_append(spool, ps_text_span("a chunk"), CHUNK_RECORDS, &err));
    if (ends)
        assert_succeeds(ps_spool_end(spool, &err));
    ps_spool_close(spool);
}

static void keep_percent(const char *folder, unsigned first, off_t percent)
{
    struct path path = segment_path(folder, first);
    struct stat status;
    require(stat(path.text, &status) == 0 &&
            truncate(path.text, status.st_size * percent / 100) == 0);
}

/* Returns the count of records that a start at that position finds, or -1. */
static int64_t resume(const char *folder, uint64_t position, struct ps_error *err)
{
    struct ps_spool *spool = ps_spool_open(ps_dirfd_path_of(folder), &schema, position, err);
    if (!spool)
        return -1;
    int64_t count = (int64_t)ps_spool_get_state(spool).record_count;
    ps_spool_prune(spool, position);
    ps_spool_close(spool);
    return count;
}

static void an_ended_stream_keeps_its_length_or_says_what_it_has_lost(void **state)
{
    struct ps_error err;
    char folder[] = "spool-XXXXXX";
    require(mkdtemp(folder));
    add_segment(folder, 0, false);
    add_segment(folder, 0, true);
    assert_int_equal(resume(folder, 5, &err), 40);
    keep_percent(folder, 20, 50); /* between two chunks, so that no checksum tells */
    assert_fails(resume(folder, 5, &err), "has lost the records from 30 to 39");
    assert_fails(resume(folder, 35, &err), "has lost the records from 35 to 39");
    keep_percent(folder, 20, 90);
    assert_fails(resume(folder, 5, &err), "has lost the records from 20 to 39");
    require(unlink(segment_path(folder, 20).text) == 0);
    assert_fails(resume(folder, 5, &err), "has lost the records from 20 to 39");
    assert_int_equal(resume(folder, 40, &err), 40);
    assert_succeeds(ps_dirfd_path_remove_folder(ps_dirfd_path_of(folder), &err));
}

static void a_chunk_that_a_crash_has_cut_is_no_part_of_the_stream(void **state)
{
    struct ps_error err;
    char folder[] = "spool-XXXXXX";
    require(mkdtemp(folder));
    add_segment(folder, 0, false);
    keep_percent(folder, 0, 90);
    add_segment(folder, 0, true);
    assert_int_equal(resume(folder, 0, &err), 30);
    assert_succeeds(ps_dirfd_path_remove_folder(ps_dirfd_path_of(folder), &err));
}

static void segments_before_a_gap_are_pruned(void **state)
{
    struct ps_error err;
    char folder[] = "spool-XXXXXX";
    require(mkdtemp(folder));
    add_segment(folder, 0, false);
    add_segment(folder, 0, false);
    keep_percent(folder, 20, 0);
    add_segment(folder, 30, false);
    add_segment(folder, 30, false);
    assert_fails(resume(folder, 25, &err), "has lost the records from 25 to 29");
    assert_int_equal(resume(folder, 49, &err), 70);
    assert_false(ps_path_exists(segment_path(folder, 0).text));
    assert_false(ps_path_exists(segment_path(folder, 20).text));
    assert_true(ps_path_exists(segment_path(folder, 30).text));
    assert_int_equal(resume(folder, 50, &err), 70);
    assert_false(ps_path_exists(segment_path(folder, 30).text));
    assert_succeeds(ps_dirfd_path_remove_folder(ps_dirfd_path_of(folder), &err));
}

RUN_TESTS(TEST(an_ended_stream_keeps_its_length_or_says_what_it_has_lost),
          TEST(a_chunk_that_a_crash_has_cut_is_no_part_of_the_stream),
          TEST(segments_before_a_gap_are_pruned))
