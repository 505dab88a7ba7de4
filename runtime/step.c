/* Running a plan. Every misuse is caught here, so that no back end need check. */
#include <string.h>

#include "runtime/plan.h"

const char *plait_plan_device(const plait_plan *p)
{
    return p ? p->device : NULL;
}

const char *plait_plan_warning(const plait_plan *p)
{
    return p ? p->warning : NULL;
}

static plait_status check_runnable(const plait_plan *p)
{
    if (!p)
        return plait_fail(PLAIT_E_ARGUMENT, "the plan is null");
    if (!p->store)
        return plait_fail(PLAIT_E_ARGUMENT,
                          "the plan was compiled without a store, and cannot run");
    return PLAIT_OK;
}

/* Finds an input or an output, and checks the caller's buffer against it. */
static plait_status find_port(const char *kind, const graph_port *ports, uint32_t count,
                              const char *name, const void *data, size_t bytes, uint32_t *entry)
{
    if (!name)
        return plait_fail(PLAIT_E_ARGUMENT, "the %s's name is null", kind);
    for (*entry = 0; *entry < count; ++*entry) {
        const graph_port *port = &ports[*entry];
        if (strcmp(port->name, name) != 0)
            continue;
        const plait_status status = check_buffer(name, port->dtype, port->shape, data, bytes);
        if (!status && (uintptr_t)data % plait_dtype_size(port->dtype))
            return plait_fail(PLAIT_E_ARGUMENT, "%s: the buffer is not aligned for %s", name,
                              plait_dtype_name(port->dtype));
        return status;
    }
    return plait_fail(PLAIT_E_ARGUMENT, "the plan has no %s \"%s\"", kind, name);
}

plait_status plait_plan_bind(plait_plan *p, const char *input, const void *data, size_t bytes)
{
    uint32_t entry = 0;
    plait_status status = check_runnable(p);
    if (status || (status = find_port("input", p->sealed->inputs.at, p->sealed->inputs.count, input,
                                      data, bytes, &entry)))
        return status;
    p->inputs[entry] = data;
    return PLAIT_OK;
}

plait_status plait_plan_step(plait_plan *p)
{
    plait_status status = check_runnable(p);
    if (status)
        return status;
    for (uint32_t i = 0; i < p->sealed->inputs.count; i++)
        if (p->used[i] && !p->inputs[i])
            return plait_fail(PLAIT_E_ARGUMENT, "the input \"%s\" is not bound",
                              p->sealed->inputs.at[i].name);
    status = p->backend->step(p->instance, p->inputs);
    p->stepped = !status;
    return status;
}

plait_status plait_plan_read(plait_plan *p, const char *output, void *data, size_t bytes)
{
    uint32_t entry = 0;
    plait_status status = check_runnable(p);
    if (status || (status = find_port("output", p->sealed->outputs.at, p->sealed->outputs.count,
                                      output, data, bytes, &entry)))
        return status;
    if (!p->stepped)
        return plait_fail(PLAIT_E_ARGUMENT, "%s has no value until a step has run", output);
    return p->backend->read(p->instance, entry, data, bytes);
}
