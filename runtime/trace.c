#include "runtime/trace.h"

#include <jansson.h>
#include <stdlib.h>

#include "fusion/dump.h"
#include "runtime/file.h"
#include "runtime/guard.h"
#include "runtime/host.h"

trace trace_start(arena *memory, const plan *p, int steps)
{
    if (!steps)
        return (trace){0};
    return (trace){p, steps, .origin = host_nanoseconds(),
                   .spans = ARENA_NEW(memory, trace_span, (size_t)steps * p->launches.count)};
}

/* Described before any JSON is made, because an arena's escape would leak that. */
typedef struct {
    const char *name, *scope;
    call_summary summary;
} label;

static const label *label_launches(arena *memory, const plan *p)
{
    const dump d = dump_start(p, memory);
    label *labels = ARENA_NEW(memory, label, p->launches.count);
    for (uint32_t i = 0; i < p->launches.count; i++) {
        const plan_launch *l = &p->launches.at[i];
        labels[i].name = arena_printf(memory, "k%u %s", i, dump_title(&d, i));
        labels[i].summary = dump_summarise(&d, l->first_call, l->call_count);
        labels[i].scope = dump_main_scope(&d, &labels[i].summary);
    }
    return labels;
}

/* Times are in microseconds from when the plan was compiled, and each stream is a track. */
static json_t *span_event(const trace *t, const label *labels, int64_t position)
{
    const uint32_t count = t->plan->launches.count, launch = (uint32_t)(position % count);
    const trace_span span = t->spans[position];
    const label *l = &labels[launch];
    /* clang-format off */
    return json_pack("{ss ss ss si si sf sf s{sI ss sI sI}}",
        "name", l->name,
        "cat", phase_names[l->summary.phase],
        "ph", "X",
        "pid", 1,
        "tid", (int)t->plan->launches.at[launch].stream + 1,
        "ts", (double)(span.start - t->origin) / 1e3,
        "dur", (double)(span.end - span.start) / 1e3,
        "args",
            "step", (json_int_t)(position / count + 2),
            "scope", l->scope,
            "bytes", (json_int_t)l->summary.bytes,
            "flops", (json_int_t)l->summary.flops);
    /* clang-format on */
}

static json_t *name_event(const char *what, int track, json_t *name)
{
    return json_pack("{ss ss si si s{so}}", "name", what, "ph", "M", "pid", 1, "tid", track, "args",
                     "name", name);
}

typedef struct {
    const trace *trace;
    const char *device, *path;
} request;

static plait_status write_events(arena *memory, void *context)
{
    const request *r = context;
    const trace *t = r->trace;
    const label *labels = label_launches(memory, t->plan);
    const int64_t spans = min64(max64(t->steps - 1, 0), t->capacity) * t->plan->launches.count;

    json_t *events = json_array();
    const char *device = is_utf8(r->device) ? r->device : "plait";
    int failed = json_array_append_new(events, name_event("process_name", 0, json_string(device)));
    for (int i = 0; i < (int)t->plan->streams; i++)
        failed |= json_array_append_new(
            events, name_event("thread_name", i + 1, json_sprintf("stream %d", i)));
    for (int64_t i = 0; i < spans && !failed; i++)
        failed = json_array_append_new(events, span_event(t, labels, i));
    json_t *root = json_pack("{so}", "traceEvents", events);
    char *written = failed ? NULL : json_dumps(root, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(root);

    const plait_status status = written ? file_write_text(r->path, written)
                                        : plait_fail(PLAIT_E_MEMORY, "no memory for the trace");
    free(written);
    return status;
}

plait_status trace_write(const trace *t, const char *device, const char *path)
{
    return guard_scratch(&t->plan->memory.allocator, write_events, &(request){t, device, path});
}
