/* Weights that come into a run from a file, and those that plait export takes out of one. */
#ifndef TRAIN_WEIGHTS_H
#define TRAIN_WEIGHTS_H

#include "train/program.h"

/* Gives a new run its store, with any merges. With --init, the file settles the networks' keys that
 * were not given, after which the recipe needs its defaults anew. */
plait_status weights_prepare(program *p, settings *s);

/* Once the graph is built: with --init, loads the encoder, and any text encoder, into the store. */
plait_status weights_start(program *p, settings *s);

/* Gives the recipe and the store of a published CLIP, as if a run had started from it. */
plait_status weights_open_clip(program *p, settings *s, const char *path);

/* Gives the recipe the shape of the images that `store`, read from `path`, was trained on. */
plait_status weights_image_shape(settings *s, const plait_store *store, const char *path);

#endif
