/* The tree of names. */
#include <stdio.h>
#include <string.h>

#include "graph/graph.h"

bool graph_scope_usable(plait_scope scope)
{
    if (!scope.graph || scope.graph->status)
        return false;
    if (scope.id < scope.graph->scopes.count)
        return true;
    plait_refuse(scope, PLAIT_E_ARGUMENT, "the scope is not one of this graph's");
    return false;
}

static bool name_fits(plait_scope scope, const char *what, const char *name)
{
    if (!graph_scope_usable(scope))
        return false;
    const size_t path = strlen(plait_scope_path(scope));
    if (!name || !*name)
        plait_refuse(scope, PLAIT_E_ARGUMENT, "%s: the name is empty", what);
    else if (path + (path > 0) + strnlen(name, PLAIT_MAX_NAME + 1) > PLAIT_MAX_NAME)
        plait_refuse(scope, PLAIT_E_LIMIT, "%s: the name is longer than %d bytes", what,
                     PLAIT_MAX_NAME);
    else if (!is_utf8(name))
        plait_refuse(scope, PLAIT_E_ARGUMENT, "%s: the name is not UTF-8", what);
    return !scope.graph->status;
}

const char *graph_full_name(plait_scope scope, const char *what, const char *name)
{
    if (!name_fits(scope, what, name))
        return NULL;
    char full[PLAIT_MAX_NAME + 1];
    (void)snprintf(full, sizeof full, "%s%s%s", plait_scope_path(scope), scope.id ? "." : "", name);
    const char *copy = arena_string(&scope.graph->memory, full);
    graph_allocated(scope.graph, copy);
    return copy;
}

plait_scope plait_scope_root(plait_graph *graph)
{
    return (plait_scope){graph, 0};
}

plait_scope plait_scope_new(plait_graph *graph, const char *name)
{
    return plait_scope_child(plait_scope_root(graph), name);
}

plait_scope plait_scope_child(plait_scope parent, const char *name)
{
    plait_graph *graph = parent.graph;
    const char *path = graph_full_name(parent, "scope", name);
    if (!path)
        return plait_scope_root(graph);
    const uint32_t known = table_get(&graph->scope_ids, path, strlen(path));
    if (known)
        return (plait_scope){graph, known - 1};
    const graph_scope scope = {.path = path, .parent = parent.id};
    const bool added =
        ARRAY_PUSH(&graph->memory, graph->scopes, scope) &&
        table_put(&graph->memory, &graph->scope_ids, path, strlen(path), graph->scopes.count);
    return (plait_scope){graph, graph_allocated(graph, added) ? graph->scopes.count - 1 : 0};
}

plait_scope plait_scope_copy(plait_scope source, const char *name)
{
    plait_graph *graph = source.graph;
    if (!graph_scope_usable(source))
        return plait_scope_root(graph);
    const graph_scope original = graph->scopes.at[source.id];
    const uint32_t existing = graph->scopes.count;
    const plait_scope copy = plait_scope_child((plait_scope){graph, original.parent}, name);
    graph_scope *scope = &graph->scopes.at[copy.id];
    if (!source.id)
        plait_refuse(source, PLAIT_E_ARGUMENT, "the root scope cannot be copied");
    else if (copy.id < existing && scope->source != source.id)
        plait_refuse(copy, PLAIT_E_ARGUMENT, "exists already, and is not a copy of %s",
                     original.path);
    else if (copy.id >= existing) {
        scope->source = source.id;
        memcpy(scope->settings, original.settings, sizeof scope->settings);
        memcpy(scope->has_setting, original.has_setting, sizeof scope->has_setting);
    }
    return copy;
}

const char *plait_scope_path(plait_scope scope)
{
    const bool known = scope.graph && scope.id < scope.graph->scopes.count;
    return known ? scope.graph->scopes.at[scope.id].path : "";
}

static bool is_setting(plait_scope scope, plait_scope_setting setting)
{
    if ((unsigned)setting >= SCOPE_SETTINGS)
        plait_refuse(scope, PLAIT_E_ARGUMENT, "there is no scope setting %d", (int)setting);
    return graph_scope_usable(scope);
}

void plait_scope_set(plait_scope scope, plait_scope_setting setting, int value)
{
    if (!is_setting(scope, setting))
        return;
    if (setting != PLAIT_SCOPE_VIEWS && value != 0 && value != 1)
        plait_refuse(scope, PLAIT_E_ARGUMENT, "%s is %d, but must be 0 or 1",
                     setting == PLAIT_SCOPE_APART ? "apart" : "training", value);
    if (setting == PLAIT_SCOPE_VIEWS && value < 1)
        plait_refuse(scope, PLAIT_E_CROP_COUNT, "views is %d, but must be at least 1", value);
    scope.graph->scopes.at[scope.id].settings[setting] = value;
    scope.graph->scopes.at[scope.id].has_setting[setting] = true;
}

int plait_scope_get(plait_scope scope, plait_scope_setting setting)
{
    enum { DEFAULT = 1 };
    if (!is_setting(scope, setting))
        return DEFAULT;
    const graph_scope *scopes = scope.graph->scopes.at;
    uint32_t id = scope.id;
    while (id && !scopes[id].has_setting[setting])
        id = scopes[id].parent;
    return scopes[id].has_setting[setting] ? scopes[id].settings[setting] : DEFAULT;
}

plait_tensor plait_label(plait_tensor x, plait_scope scope)
{
    if (!graph_accepts("label", &x, 1))
        return x;
    if (scope.graph != x.graph)
        return graph_refuse(&x, 1, PLAIT_E_ARGUMENT, "label: the scope belongs to another graph");
    if (graph_scope_usable(scope) && scope.id && node_of(x)->kind != NODE_CONSTANT) {
        x.graph->nodes.at[x.id].scope = scope.id;
        x.graph->scopes.at[scope.id].named = ++x.graph->clock;
    }
    return x;
}

plait_scope plait_scope_of(plait_tensor x)
{
    return (plait_scope){x.graph, node_of(x)->scope};
}
