/* plait eval --zero-shot: classifies images by prompts. */
#ifndef TRAIN_ZERO_SHOT_H
#define TRAIN_ZERO_SHOT_H

#include "train/settings/settings.h"

/* `model` is a run's folder, or the file or folder of published weights. */
plait_status zero_shot(const char *model, settings *s);

#endif
