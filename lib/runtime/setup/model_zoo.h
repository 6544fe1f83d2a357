/* Finds the model that --model names: a user's file, or one of the models that pskit ships. Paths
 * and texts are allocated in the caller's arena. */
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

/* Whether the name resolves to a shipped model, and not to a user's file. */
bool ps_zoo_is_shipped(struct ps_arena *arena, const char *name, const struct ps_texts *folders);

/* The model that a checkpoint stores. The source points into the manifest. */
struct ps_model_source ps_manifest_model(const struct ps_manifest *manifest);
