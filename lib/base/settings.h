/* An ordered list of `key = value` texts, as flags, job files and models give them, before an
 * option table (base/option.h) parses the values. A key may repeat. The list lives in an arena. */
#pragma once

#include "base/bytes.h"

struct ps_setting {
    const char *key, *value;
    const char *origin; /* "FILE:LINE", or NULL for the command line */
};

/* Starts zeroed. */
struct ps_settings {
    struct ps_setting *items;
    size_t count;
};

/* The setting's texts are not copied. */
PS_MUST_CHECK int ps_settings_add(struct ps_settings *settings, struct ps_arena *arena,
                                  struct ps_setting setting, struct ps_error *err);

/* The last value of key, or NULL. */
const char *ps_settings_find(const struct ps_settings *settings, const char *key);

void ps_settings_remove(struct ps_settings *settings, const char *key);

/* Parses the lines of a job file, modifying `text` in place, and appends the settings. */
PS_MUST_CHECK int ps_settings_parse(struct ps_settings *settings, struct ps_arena *arena,
                                    const char *file_name, char *text, struct ps_error *err);

/* The settings as job file lines, without a final line feed. */
PS_MUST_CHECK const char *ps_settings_text(const struct ps_settings *settings,
                                           struct ps_arena *arena, struct ps_error *err);

/* Like strsep at a comma, but it skips commas within square brackets. */
char *ps_settings_split_item(char **rest);

/* Parses and appends "K=V,K=V". A comma within square brackets belongs to its value. */
PS_MUST_CHECK int ps_settings_parse_pairs(struct ps_settings *settings, struct ps_arena *arena,
                                          const char *pairs, struct ps_error *err);

void ps_settings_put(struct ps_buffer *buffer, const struct ps_settings *settings);
void ps_settings_get(struct ps_cursor *cursor, struct ps_arena *arena,
                     struct ps_settings *settings);
