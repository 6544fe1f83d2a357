/* An ordered list of `key = value` texts: what flags, job files and models say, before an
 * option table gives it a meaning. A key may occur more than once. */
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

/* Adds the lines of a decoded text, which it cuts up in place. */
PS_MUST_CHECK int ps_settings_parse(struct ps_settings *settings, struct ps_arena *arena,
                                    const char *file_name, char *text, struct ps_error *err);

/* The lines that give these settings, without a last line feed. */
PS_MUST_CHECK const char *ps_settings_text(const struct ps_settings *settings,
                                           struct ps_arena *arena, struct ps_error *err);

/* As strsep at a comma, but for one within square brackets. */
char *ps_settings_cut_item(char **rest);

/* Adds "K=V,K=V". A comma within square brackets belongs to its value. */
PS_MUST_CHECK int ps_settings_parse_pairs(struct ps_settings *settings, struct ps_arena *arena,
                                          const char *pairs, struct ps_error *err);

void ps_settings_put(struct ps_buffer *buffer, const struct ps_settings *settings);
void ps_settings_get(struct ps_cursor *cursor, struct ps_arena *arena,
                     struct ps_settings *settings);
