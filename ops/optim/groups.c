#include "ops/optim/groups.h"

#include <string.h>

#include "ops/optim/schedule.h"

static const void *callers_group(const plait_optimizer *o, size_t position)
{
    return (const char *)o->groups + position * o->groups->size;
}

plait_parameter_group group_at(const plait_optimizer *o, size_t position)
{
    plait_parameter_group group = PLAIT_PARAMETER_GROUP((plait_scope){0});
    (void)plait_read_options(&group, callers_group(o, position));
    return group;
}

/* The first group's size is the array's stride, so it is checked before any other is found. */
static bool accept_size(plait_scope scope, const plait_optimizer *o, size_t position)
{
    const size_t size = *(const size_t *)callers_group(o, position);
    if (size >= sizeof size && size <= sizeof *o->groups && size % sizeof size == 0 &&
        size == o->groups->size)
        return true;
    return REFUSE(scope, PLAIT_E_ARGUMENT,
                  "group %zu: size is %zu; make every group with PLAIT_PARAMETER_GROUP", position,
                  size);
}

static bool accept_group(plait_scope scope, const plait_optimizer *o, size_t position)
{
    const plait_parameter_group group = group_at(o, position);
    const plait_status bad = PLAIT_E_ARGUMENT;
    if (group.scope.graph != scope.graph || (group.scope.id && !*plait_scope_path(group.scope)))
        return REFUSE(scope, bad, "the scope of group %zu is not one of this graph's", position);
    for (size_t earlier = 0; earlier < position; earlier++)
        if (group_at(o, earlier).scope.id == group.scope.id)
            return REFUSE(group.scope, bad, "groups %zu and %zu have the same scope", earlier,
                          position);
    return accept_at_least(group.scope, bad, "lr_scale", group.lr_scale, 0) &&
           accept_at_least(group.scope, bad, "decay_scale", group.decay_scale, 0) &&
           accept_at_least(group.scope, bad, "frozen_steps", (double)group.frozen_steps, 0) &&
           accept_factor(group.scope, "lr_factor", group.lr_factor);
}

bool accept_groups(plait_scope scope, const plait_optimizer *o)
{
    if (!accept_range(scope, PLAIT_E_LIMIT, "group_count", (double)o->group_count, 0,
                      PLAIT_MAX_PARAMETER_GROUPS))
        return false;
    if (o->group_count && !o->groups)
        return REFUSE(scope, PLAIT_E_ARGUMENT, "group_count is %zu, but groups is NULL",
                      o->group_count);
    if (o->groups && !o->group_count)
        return REFUSE(scope, PLAIT_E_ARGUMENT, "groups is set, but group_count is 0");
    for (size_t i = 0; i < o->group_count; i++)
        if (!accept_size(scope, o, i) || !accept_group(scope, o, i))
            return false;
    return true;
}

bool group_holds(const plait_parameter_group *group, const char *name)
{
    const char *path = plait_scope_path(group->scope);
    const size_t length = strlen(path);
    return !length || (strncmp(name, path, length) == 0 && (name[length] == '.' || !name[length]));
}

plait_parameter_group group_of(const plait_optimizer *o, const char *name)
{
    plait_parameter_group best = PLAIT_PARAMETER_GROUP((plait_scope){0});
    for (size_t i = 0; i < o->group_count; i++) {
        const plait_parameter_group group = group_at(o, i);
        if (group_holds(&group, name) &&
            strlen(plait_scope_path(group.scope)) >= strlen(plait_scope_path(best.scope)))
            best = group;
    }
    return best;
}
