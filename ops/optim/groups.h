/* Parameter groups: which of an optimizer's settings differ for a part of the tree of names. */
#ifndef OPS_OPTIM_GROUPS_H
#define OPS_OPTIM_GROUPS_H

#include "ops/support.h"

bool accept_groups(plait_scope scope, const plait_optimizer *o);
/* One of the accepted groups, with defaults for the fields that the caller's lacks. */
plait_parameter_group group_at(const plait_optimizer *o, size_t position);

/* Whether the state of this full name lies at or under the group's scope. */
bool group_holds(const plait_parameter_group *group, const char *name);
/* The most specific group that holds the state, or else one that changes nothing. */
plait_parameter_group group_of(const plait_optimizer *o, const char *name);

#endif
