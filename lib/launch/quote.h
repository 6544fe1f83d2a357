/* Quoting for shell scripts and YAML. Paths and options come from the user, and must read back
 * unchanged from the emitted files. A failure is remembered in the buffer. */
#pragma once

#include "base/bytes.h"

/* printf into the buffer, for trusted text: nothing is quoted, and no zero byte is added. */
PS_PRINTF(2, 3) void ps_put_print(struct ps_buffer *buffer, const char *format, ...);

/* Quotes any bytes as one argument for a POSIX shell. */
void ps_put_shell_word(struct ps_buffer *buffer, const char *word);

/* Quotes a string on one line, for YAML 1.1 and 1.2. The text must be UTF-8. The character
 * `doubled` is written twice: '$' in a container's arguments, where Kubernetes expands $(NAME), and
 * else 0. */
void ps_put_yaml_text(struct ps_buffer *buffer, const char *text, char doubled);

bool ps_text_is_utf8(const char *text);
