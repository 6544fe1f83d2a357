/* What a file is, from its content and, where that cannot tell, its name. */
#pragma once

#include "import/input/directory_walk.h"

/* A file's kind is a format, 0 for text that is no data, or one of these. */
enum { PS_FILE_KIND_BINARY = -1, PS_FILE_KIND_CLASS_NAMES = -2 };

/* The format whose mark the head starts with, or 0. */
enum ps_import_format ps_detect_magic(struct ps_span head);

/* For a format that we know and do not read, what it is and what to do. Else NULL. */
const char *ps_detect_unsupported(struct ps_span head);

/* Any table is PS_IMPORT_CSV. CIFAR and IDX, which only their whole size tells apart, are
 * PS_IMPORT_IDX, or PS_FILE_KIND_BINARY where nothing marks them. */
PS_MUST_CHECK int ps_detect_file_kind(const struct ps_import *import,
                                      const struct ps_walk_entry *entry, int *kind,
                                      struct ps_error *err);

/* The part of a data set that a path's words name, or PS_SPLIT_AUTO. An image's own name and its
 * class's do not count. */
enum ps_import_split ps_detect_split(const char *path, enum ps_import_format format);

/* Where the name has a word for a split, gives its start and size. */
enum ps_import_split ps_detect_split_word(struct ps_span name, struct ps_span *word);

/* The size of a WebDataset path up to the first point of its last part. */
size_t ps_webdataset_key_size(const char *path);

/* Each format's own test. */
bool ps_tfrecord_has_header(struct ps_span head);
bool ps_idx_has_header(struct ps_span head);
bool ps_idx_is_complete(struct ps_span head, uint64_t size);
bool ps_libsvm_has_pairs(struct ps_span line);
/* PS_IMPORT_CIFAR10, PS_IMPORT_CIFAR100, PS_FILE_KIND_CLASS_NAMES, or 0. The size may be 0. */
int ps_cifar_detect(const char *base, uint64_t size);
