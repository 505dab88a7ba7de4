/* Sinkhorn's rounds on the host, where a loop can end early and a step can fail. */
#ifndef OPS_CLUSTERING_CONVERGE_H
#define OPS_CLUSTERING_CONVERGE_H

#include "ops/support.h"

/* Takes the columns' `factors` [..., 1, K] from the first round to the last. `kernel` is
 * [..., N, K], and `weights` [..., N, 1] is 1 for a row that is counted and else 0. All are f64. */
plait_tensor converge(plait_scope scope, plait_tensor kernel, plait_tensor weights,
                      plait_tensor factors, const plait_sinkhorn_options *options);

#endif
