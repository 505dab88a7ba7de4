#include "ops/layers/unit.h"

#include <limits.h>

static int or_one(int64_t size)
{
    return size ? (int)size : 1;
}

plait_tensor apply_unit(plait_scope scope, plait_tensor x, unit_style style, unit u)
{
    plait_batch_norm_options norm = *PLAIT_BATCH_NORM();
    if (!accept_options(scope, &norm, style.batch_norm) ||
        !accept_range(scope, PLAIT_E_LIMIT, "groups", (double)u.groups, 0, INT_MAX))
        return poisoned(scope);

    const plait_fill fill = u.silent && style.no_norm ? PLAIT_FILL_ZEROS : PLAIT_FILL_KAIMING_OUT;
    x = plait_convolution(plait_scope_child(scope, u.conv), x, u.channels,
                          PLAIT_CONVOLUTION(.kernel = or_one(u.kernel), .stride = or_one(u.stride),
                                            .padding = u.padding, .dilation = or_one(u.dilation),
                                            .groups = or_one(u.groups), .bias = style.no_norm,
                                            .fill = fill));
    if (u.silent)
        norm.gain = 0;
    if (!style.no_norm)
        x = plait_batch_norm(plait_scope_child(scope, u.norm), x, &norm);
    return plait_activate(x, u.activation);
}
