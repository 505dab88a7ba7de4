#include "ops/optim/groups.h"

#include <string.h>

#include "ops/optim/schedule.h"

static bool accept_group(plait_scope scope, const plait_parameter_group *groups, size_t position)
{
    const plait_parameter_group *group = &groups[position];
    const plait_status bad = PLAIT_E_ARGUMENT;
    if (group->scope.graph != scope.graph || (group->scope.id && !*plait_scope_path(group->scope)))
        return REFUSE(scope, bad, "the scope of group %zu is not one of this graph's", position);
    for (size_t earlier = 0; earlier < position; earlier++)
        if (groups[earlier].scope.id == group->scope.id)
            return REFUSE(group->scope, bad, "groups %zu and %zu have the same scope", earlier,
                          position);
    return accept_at_least(group->scope, bad, "lr_scale", group->lr_scale, 0) &&
           accept_at_least(group->scope, bad, "decay_scale", group->decay_scale, 0) &&
           accept_at_least(group->scope, bad, "frozen_steps", (double)group->frozen_steps, 0) &&
           accept_factor(group->scope, "lr_factor", group->lr_factor);
}

bool accept_groups(plait_scope scope, const plait_optimizer *o)
{
    if (!accept_range(scope, PLAIT_E_LIMIT, "group_count", (double)o->group_count, 0,
                      PLAIT_MAX_GROUPS))
        return false;
    if (o->group_count && !o->groups)
        return REFUSE(scope, PLAIT_E_ARGUMENT, "group_count is %zu, but groups is NULL",
                      o->group_count);
    if (o->groups && !o->group_count)
        return REFUSE(scope, PLAIT_E_ARGUMENT, "groups is set, but group_count is 0");
    for (size_t i = 0; i < o->group_count; i++)
        if (!accept_group(scope, o->groups, i))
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
    plait_parameter_group best = PLAIT_GROUP((plait_scope){0});
    for (size_t i = 0; i < o->group_count; i++)
        if (group_holds(&o->groups[i], name) &&
            strlen(plait_scope_path(o->groups[i].scope)) >= strlen(plait_scope_path(best.scope)))
            best = o->groups[i];
    return best;
}
