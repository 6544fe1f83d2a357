#include "import/detect/data_split.h"

#include <ctype.h>

enum ps_import_split ps_data_split_of_name(struct ps_span name, struct ps_span *word)
{
    static const struct {
        const char *word;
        enum ps_import_split split;
    } words[] = {
        {"train", PS_SPLIT_TRAIN},      {"training", PS_SPLIT_TRAIN}, {"trainset", PS_SPLIT_TRAIN},
        {"data_batch", PS_SPLIT_TRAIN}, {"val", PS_SPLIT_VALID},      {"valid", PS_SPLIT_VALID},
        {"validation", PS_SPLIT_VALID}, {"test", PS_SPLIT_TEST},      {"testing", PS_SPLIT_TEST},
        {"testset", PS_SPLIT_TEST},     {"t10k", PS_SPLIT_TEST}};
    for (size_t at = 0; at < name.size; at++) {
        const uint8_t *start = name.data + at;
        /* A word starts after a character that is not a letter, or at a capital as in xTrain. */
        if (at > 0 && isalpha(start[-1]) && !(islower(start[-1]) && isupper(*start)))
            continue;
        for (size_t i = 0; i < PS_COUNT_OF(words); i++) {
            *word = (struct ps_span){start, strlen(words[i].word)};
            size_t end = at + word->size;
            if (end > name.size || !ps_string_is(*word, words[i].word))
                continue;
            uint8_t next = end < name.size ? name.data[end] : 0;
            if (!islower(next) && !(isupper(next) && isupper(name.data[end - 1])))
                return words[i].split;
        }
    }
    return PS_SPLIT_AUTO;
}

enum ps_import_split ps_data_split_of_path(const char *path, enum ps_import_format format)
{
    /* How many of the last parts of a path name a record or its class. */
    static const size_t skipped[PS_IMPORT_FORMAT_COUNT] = {
        [PS_IMPORT_IMAGES] = 2, [PS_IMPORT_IMAGES_CSV] = 1, [PS_IMPORT_WEBDATASET] = 1};
    for (size_t end = strlen(path), part = 0;; part++) {
        const char *slash = memrchr(path, '/', end), *start = slash ? slash + 1 : path;
        struct ps_span name = ps_string_between(start, path + end), word;
        enum ps_import_split split = ps_data_split_of_name(name, &word);
        /* A folder of images named test is not a class, but one named train may be. */
        bool is_test_folder = part == 1 && split == PS_SPLIT_TEST && word.size == name.size;
        if (split && (part >= skipped[format] || is_test_folder))
            return split;
        if (!slash)
            return PS_SPLIT_AUTO;
        end = (size_t)(slash - path);
    }
}

bool ps_data_split_excludes(const struct ps_import *import, const char *path)
{
    enum ps_import_split wanted = import->split, split = ps_data_split_of_path(path, 0);
    return split && wanted && wanted != PS_SPLIT_ALL && split != wanted;
}

int ps_data_split_select(struct ps_data_split *filter, const char *path,
                         enum ps_import_format format)
{
    static const char *const names[] = {NULL, "training", "validation", "test"};
    enum ps_import_split wanted = filter->sink->import->split,
                         split = ps_data_split_of_path(path, format);
    if (!split || wanted == PS_SPLIT_ALL || wanted == split)
        return 1;
    if (wanted != PS_SPLIT_AUTO) {
        filter->excluded_count++;
        ps_sink_keep_first(filter->sink, &filter->excluded_example, path);
        return 0;
    }
    for (enum ps_import_split other = PS_SPLIT_TRAIN; other < PS_SPLIT_ALL; other++)
        if (other != split && filter->examples[other])
            return ps_fail_usage(filter->sink->err,
                                 "there is both %s data (%s) and %s data (%s); choose with --split "
                                 "train, valid, test or all",
                                 names[other], filter->examples[other], names[split], path);
    ps_sink_keep_first(filter->sink, &filter->examples[split], path);
    return 1;
}
