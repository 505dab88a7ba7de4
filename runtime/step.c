/* Running a plan. Every misuse is caught here, so that no back end need check. */
#include <string.h>

#include "runtime/plan.h"

const char *plait_plan_device(const plait_plan *p)
{
    return p ? p->device : NULL;
}

const char *plait_plan_device_detail(const plait_plan *p)
{
    return p ? p->detail : NULL;
}

const char *plait_plan_warning(const plait_plan *p)
{
    return p ? p->warning : NULL;
}

plait_precision plait_plan_precision(const plait_plan *p)
{
    return p ? p->precision : PLAIT_PRECISION_F32;
}

plait_form plait_plan_form(const plait_plan *p)
{
    return PLAIT_FORM_PORTABLE + (p ? cuda_latest_form(&p->selection) : PTX_PORTABLE);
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

/* ---- Ports ---- */

static plait_status find_port(const char *kind, const graph_port *ports, uint32_t count,
                              const char *name, uint32_t *entry)
{
    if (!name)
        return plait_fail(PLAIT_E_ARGUMENT, "the %s's name is null", kind);
    for (*entry = 0; *entry < count; ++*entry)
        if (strcmp(ports[*entry].name, name) == 0)
            return PLAIT_OK;
    return plait_fail(PLAIT_E_ARGUMENT, "the plan has no %s \"%s\"", kind, name);
}

static plait_status describe_port(const char *kind, const graph_port *ports, uint32_t count,
                                  const char *name, plait_dtype *dtype, plait_shape *shape)
{
    uint32_t entry = 0;
    const plait_status status = find_port(kind, ports, count, name, &entry);
    if (!status && dtype)
        *dtype = ports[entry].dtype;
    if (!status && shape)
        *shape = ports[entry].shape;
    return status;
}

plait_status plait_plan_describe_input(const plait_plan *p, const char *input, plait_dtype *dtype,
                                       plait_shape *shape)
{
    if (!p)
        return plait_fail(PLAIT_E_ARGUMENT, "the plan is null");
    return describe_port("input", p->sealed->inputs.at, p->sealed->inputs.count, input, dtype,
                         shape);
}

plait_status plait_plan_describe_output(const plait_plan *p, const char *output, plait_dtype *dtype,
                                        plait_shape *shape)
{
    if (!p)
        return plait_fail(PLAIT_E_ARGUMENT, "the plan is null");
    return describe_port("output", p->sealed->outputs.at, p->sealed->outputs.count, output, dtype,
                         shape);
}

static plait_status check_fits(const graph_port *port, const void *data, size_t bytes)
{
    const plait_status status = check_buffer(port->name, port->dtype, port->shape, data, bytes);
    if (!status && (uintptr_t)data % plait_dtype_size(port->dtype))
        return plait_fail(PLAIT_E_ARGUMENT, "%s: the buffer is not aligned for %s", port->name,
                          plait_dtype_name(port->dtype));
    return status;
}

static plait_status check_on_gpu(const plait_plan *p, const char *name)
{
    if (p->backend->accelerator)
        return PLAIT_OK;
    return plait_fail(PLAIT_E_ARGUMENT, "%s: a plan on %s cannot use a GPU's memory", name,
                      p->device);
}

/* ---- Inputs and steps ---- */

static plait_status bind_input(plait_plan *p, const char *input, binding how, const void *data,
                               size_t bytes)
{
    uint32_t entry = 0;
    plait_status status = check_runnable(p);
    if (status ||
        (status =
             find_port("input", p->sealed->inputs.at, p->sealed->inputs.count, input, &entry)) ||
        (status = check_fits(&p->sealed->inputs.at[entry], data, bytes)) ||
        (how == BIND_DEVICE && (status = check_on_gpu(p, input))))
        return status;
    if (p->backend->accelerator)
        status = p->backend->accelerator->bind(p->instance, entry, how, data, bytes);
    if (!status)
        p->inputs[entry] = data;
    return status;
}

plait_status plait_plan_bind(plait_plan *p, const char *input, const void *data, size_t bytes)
{
    return bind_input(p, input, BIND_HOST, data, bytes);
}

plait_status plait_plan_bind_fixed(plait_plan *p, const char *input, const void *data, size_t bytes)
{
    return bind_input(p, input, BIND_FIXED, data, bytes);
}

plait_status plait_plan_bind_device(plait_plan *p, const char *input, const void *data,
                                    size_t bytes)
{
    return bind_input(p, input, BIND_DEVICE, data, bytes);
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
    if (!(status = shadows_refresh(&p->shadows, &p->job)) &&
        !(status = p->backend->step(p->instance, p->inputs)))
        shadows_stepped(&p->shadows, &p->job);
    p->stepped = !status;
    p->trace.steps += !status;
    return status;
}

plait_status plait_plan_wait(plait_plan *p)
{
    const plait_status status = check_runnable(p);
    return status || !p->backend->accelerator ? status : p->backend->accelerator->wait(p->instance);
}

/* ---- Outputs ---- */

static plait_status find_output(const plait_plan *p, const char *name, uint32_t *entry)
{
    const plait_status status = check_runnable(p);
    return status
               ? status
               : find_port("output", p->sealed->outputs.at, p->sealed->outputs.count, name, entry);
}

static plait_status check_stepped(const plait_plan *p, const char *output)
{
    return p->stepped
               ? PLAIT_OK
               : plait_fail(PLAIT_E_ARGUMENT, "%s has no value until a step has run", output);
}

static plait_status find_result(const plait_plan *p, const char *output, const void *data,
                                size_t bytes, uint32_t *entry)
{
    plait_status status = find_output(p, output, entry);
    if (status || (status = check_fits(&p->sealed->outputs.at[*entry], data, bytes)))
        return status;
    return check_stepped(p, output);
}

plait_status plait_plan_read(plait_plan *p, const char *output, void *data, size_t bytes)
{
    uint32_t entry = 0;
    const plait_status status = find_result(p, output, data, bytes, &entry);
    return status ? status : p->backend->read(p->instance, entry, data, bytes);
}

plait_status plait_plan_read_device(plait_plan *p, const char *output, void *data, size_t bytes)
{
    uint32_t entry = 0;
    plait_status status = find_result(p, output, data, bytes, &entry);
    if (status || (status = check_on_gpu(p, output)))
        return status;
    return p->backend->accelerator->read_device(p->instance, entry, data, bytes);
}

static plait_status set_aside(plait_plan *p, uint32_t entry, int slot)
{
    const graph_port *port = &p->sealed->outputs.at[entry];
    const size_t bytes = (size_t)array_bytes(port->dtype, port->shape);
    if (p->backend->accelerator)
        return p->backend->accelerator->post(p->instance, entry, slot, bytes);
    mailbox *box = &p->mailboxes[entry];
    if (!box->slots && !(box->slots = arena_alloc(&p->memory, PLAIT_MAX_POSTED, bytes)))
        return plait_fail(PLAIT_E_MEMORY, "%s: no memory to post it", port->name);
    return p->backend->read(p->instance, entry, box->slots + (size_t)slot * bytes, bytes);
}

plait_status plait_plan_post(plait_plan *p, const char *output)
{
    uint32_t entry = 0;
    plait_status status = find_output(p, output, &entry);
    if (status || (status = check_stepped(p, output)))
        return status;
    mailbox *box = &p->mailboxes[entry];
    if (box->count == PLAIT_MAX_POSTED)
        return plait_fail(PLAIT_E_LIMIT, "%s is posted %d times already; collect it first", output,
                          PLAIT_MAX_POSTED);
    status = set_aside(p, entry, (box->oldest + box->count) % PLAIT_MAX_POSTED);
    box->count += !status;
    return status;
}

plait_status plait_plan_collect(plait_plan *p, const char *output, void *data, size_t bytes)
{
    uint32_t entry = 0;
    plait_status status = find_output(p, output, &entry);
    if (status || (status = check_fits(&p->sealed->outputs.at[entry], data, bytes)))
        return status;
    mailbox *box = &p->mailboxes[entry];
    if (!box->count)
        return plait_fail(PLAIT_E_ARGUMENT, "%s is not posted", output);
    if (!p->backend->accelerator)
        memcpy(data, box->slots + (size_t)box->oldest * bytes, bytes);
    else if ((status =
                  p->backend->accelerator->collect(p->instance, entry, box->oldest, data, bytes)))
        return status;
    box->oldest = (box->oldest + 1) % PLAIT_MAX_POSTED;
    box->count--;
    return PLAIT_OK;
}
