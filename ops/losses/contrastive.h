/* What the contrastive losses share with the methods. */
#ifndef OPS_LOSSES_CONTRASTIVE_H
#define OPS_LOSSES_CONTRASTIVE_H

#include "ops/support.h"

/* As plait_infonce_top1, but a row of `b` is no rival to those of its own kind. `kinds` is integer
 * [N], and `all_kinds` the same for the whole batch. */
plait_tensor top1_among_kinds(plait_tensor a, plait_tensor b, plait_tensor kinds,
                              plait_tensor all_kinds);

#endif
