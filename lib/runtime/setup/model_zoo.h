/* Models by name. */
#pragma once

#include "base/option.h"
#include "checkpoint/manifest.h"
#include "model/model.h"
#include "os/file.h"

/* The path of the model's text. The folders are searched first, then $PS_MODEL_PATH, then the
 * models that we ship. */
PS_MUST_CHECK const char *ps_zoo_find(struct ps_arena *arena, const char *name,
                                      const struct ps_texts *folders, struct ps_error *err);

/* Fills in the source's name and text, from the file that ps_zoo_find gives. */
PS_MUST_CHECK int ps_zoo_read(struct ps_model_source *source, struct ps_arena *arena,
                              const char *name, const struct ps_texts *folders,
                              struct ps_error *err);

/* Whether that name gives one of the models that we ship, and not a user's file. */
bool ps_zoo_is_shipped(struct ps_arena *arena, const char *name, const struct ps_texts *folders);

struct ps_model_source ps_manifest_model(const struct ps_manifest *manifest);
