/* The interface between an import and the reader of each format.
 *
 * A reader turns files into records for the sink, and runs once in each pass. Its functions are
 * declared here and listed in formats.c. The directory walk and format detection call readers, and
 * never the other way round. */
#pragma once

#include "import/input/line_reader.h"
#include "import/input/seekable_files.h"
#include "import/readers/image_table/rows.h"
#include "import/readers/sparse/label_sets.h"
#include "import/readers/webdataset_sample.h"
#include "import/sink/record_sink.h"

/* What the readers keep from one file to the next. */
struct ps_source {
    const struct ps_import *import;
    enum ps_import_format format;
    struct ps_sink sink;
    struct ps_buffer scratch;
    struct ps_buffer chunk,
        features; /* the current chunk of RecordIO, and the current tf.Example */

    struct ps_seekables files; /* CIFAR, IDX, NumPy and MovieLens */

    size_t image_depth; /* of the first image, in folders */
    struct ps_image_table image_table;
    struct ps_webdataset_sample sample;
    struct ps_label_sets label_sets;                                            /* of libsvm */
    enum { PS_PAYLOAD_UNKNOWN, PS_PAYLOAD_EXAMPLES, PS_PAYLOAD_BYTES } payload; /* of TFRecord */
    struct ps_place first_raw_record;
};

/* Reads all records of one binary file. */
typedef int ps_file_reader(struct ps_source *source, const struct ps_walk_entry *entry);
PS_MUST_CHECK ps_file_reader ps_tfrecord_read, ps_recordio_read, ps_image_folder_read,
    ps_image_table_read, ps_webdataset_read, ps_parquet_read;

/* Reads all records of one text file. */
typedef int ps_text_reader(struct ps_source *source, struct ps_lines *lines);
PS_MUST_CHECK ps_text_reader ps_csv_read, ps_jsonl_read, ps_libsvm_read, ps_libffm_read,
    ps_vowpal_wabbit_read;

/* Runs after the last file. A format that needs random access reads source->files here. */
typedef int ps_source_finisher(struct ps_source *source);
PS_MUST_CHECK ps_source_finisher ps_cifar_read, ps_idx_read, ps_numpy_read, ps_webdataset_finish,
    ps_movielens_read, ps_libsvm_finish, ps_vowpal_wabbit_finish, ps_image_table_finish;

/* Whether the first bytes of a file, or for libsvm and libffm a line, are those of the format. */
typedef bool ps_format_test(struct ps_span head);
ps_format_test ps_tfrecord_has_header, ps_recordio_has_magic, ps_image_folder_has_magic,
    ps_libsvm_has_pairs, ps_libffm_has_triples, ps_parquet_has_magic;

/* Whether a text starts with lines of Vowpal Wabbit. Unless the file's name or --like says to
 * expect them, they must be unlike any table with bars between its cells. */
bool ps_vowpal_wabbit_has_examples(struct ps_span text, bool is_expected);

/* Whether a line could be one of libsvm without features: only labels, or a header. */
bool ps_libsvm_may_lack_pairs(struct ps_span line);

/* Whether a text starts with rows that have :: between their cells. `columns` may be NULL. */
bool ps_movielens_has_rows(struct ps_span text, const char *columns);

/* Puts the image of an entry, and the columns that its path gives, into the current record. */
PS_MUST_CHECK int ps_image_folder_put_image(struct ps_source *source,
                                            const struct ps_walk_entry *entry);

/* The size of the file as its IDX header declares it, or 0 if there is no such header. */
uint64_t ps_idx_declared_size(struct ps_span head);

/* A file's kind is an enum ps_import_format, 0 for text that is not data, or one of these. */
enum { PS_FILE_KIND_BINARY = -1, PS_FILE_KIND_CLASS_NAMES = -2 };

/* Returns PS_IMPORT_CIFAR10, PS_IMPORT_CIFAR100, PS_FILE_KIND_CLASS_NAMES or 0. `size` is 0 if it
 * is not known. */
int ps_cifar_detect(const char *base, uint64_t size);

/* Parses one record of TFRecord or RecordIO as a tf.Example, and ends the sink's record. */
PS_MUST_CHECK int ps_tf_example_read(struct ps_source *source, struct ps_span record);
