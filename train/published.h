/* A CLIP as Hugging Face keeps one: a folder with the weights, the merges, and JSON files for the
 * settings that the weights' shapes do not show. */
#ifndef TRAIN_PUBLISHED_H
#define TRAIN_PUBLISHED_H

#include "train/settings/settings.h"

#define PUBLISHED_WEIGHTS "model.safetensors"
#define PUBLISHED_MERGES "merges.txt"

/* Writes the path of the weights in such a folder or in a run's, or else `path` itself. */
plait_status published_find_weights(const char *path, char weights[PATH_MAX]);
/* Writes the path of a file beside the weights. */
plait_status published_beside(const char *weights, const char *name, char path[PATH_MAX]);

/* Calls `take` with each key that the JSON files beside the weights settle, if there are any. */
typedef plait_status setting_taker(void *context, const char *name, const char *value);
plait_status published_read_settings(const char *weights, setting_taker *take, void *context);

/* Writes a run's model into `folder`. */
plait_status published_write(const settings *s, plait_store *store, const char *folder);

#endif
