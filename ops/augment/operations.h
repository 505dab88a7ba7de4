/* RandAugment and AutoAugment, on u8 images. */
#ifndef OPS_AUGMENT_OPERATIONS_H
#define OPS_AUGMENT_OPERATIONS_H

#include "ops/augment/images.h"

enum { MAX_OPERATIONS = 8, MAX_LEVEL = 30 };

/* The nearest of the 256 levels, as u8. */
plait_tensor to_levels(plait_tensor images);

/* `operation` is i32 and `magnitude` f64, both for each sample. */
plait_tensor apply_operation(plait_tensor levels, plait_tensor operation, plait_tensor magnitude);

/* Draws the operations that options->automatic asks for, and applies them. */
plait_tensor apply_automatic(lottery l, plait_tensor levels, const plait_augment_options *options);

#endif
