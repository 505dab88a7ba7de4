/* The file is loaded into a store of its own, and converted into a second. Only when that is whole
 * does it go into the caller's. */
#include <stdio.h>
#include <string.h>

#include "ops/weights/fit.h"
#include "ops/weights/layouts.h"

enum { MOST_LISTED = 8 };

typedef struct {
    plait_import_weights_options o;
    plait_scope backbone;
    plait_store *file, *staged;
    layout layout;
    bool *used; /* by position in the file */
} import;

static void report(const import *im, plait_weight_fate fate, const char *name, const char *detail)
{
    if (im->o.report)
        im->o.report(im->o.context, fate, name, detail);
}

/* ---- Matching names ---- */

static void mark_used(const import *im, const origin *o)
{
    const char *name;
    for (size_t i = 0; (name = plait_store_name(im->file, i)); i++)
        for (int part = 0; part < o->count; part++)
            im->used[i] |= strcmp(name, o->names[part]) == 0;
}

/* Counters, and tables that follow from the sizes. */
static bool is_bookkeeping(const char *name)
{
    return ends_with(name, "num_batches_tracked") || ends_with(name, "relative_position_index") ||
           ends_with(name, "attn_mask") || ends_with(name, "position_ids") ||
           strcmp(name, "seed") == 0;
}

static void report_unused(const import *im)
{
    const char *name;
    for (size_t i = 0; (name = plait_store_name(im->file, i)); i++) {
        const bool inside = starts_with(name, im->layout.prefix);
        if (!im->used[i] && !is_bookkeeping(name))
            report(im, inside ? PLAIT_WEIGHT_UNEXPECTED : PLAIT_WEIGHT_OUTSIDE, name, "");
    }
}

static plait_status match_names(const import *im)
{
    char listed[NAME_BYTES] = "";
    size_t lacking = 0;
    plait_state_info state = {.size = sizeof state};
    origin o;
    for (size_t cursor = 0; plait_scope_next_state(im->backbone, &cursor, &state);) {
        const char *name = relative_name(im->backbone, &state);
        if (find_origin(im->file, &im->layout, name, &o)) {
            mark_used(im, &o);
            continue;
        }
        report(im, PLAIT_WEIGHT_MISSING, name, "");
        const bool needed = !im->o.partial && strcmp(name, "mask_token") != 0; /* a method's own */
        const size_t used = strlen(listed);
        if (needed && lacking++ < MOST_LISTED)
            (void)snprintf(listed + used, sizeof listed - used, "%s%s", used ? ", " : "", name);
    }
    report_unused(im);
    if (!lacking)
        return PLAIT_OK;
    return plait_fail(PLAIT_E_FORMAT, "%zu of the backbone's tensors %s missing: %s%s", lacking,
                      lacking == 1 ? "is" : "are", listed, lacking > MOST_LISTED ? ", ..." : "");
}

/* ---- Staging ---- */

static plait_shape squeezed(plait_shape shape)
{
    plait_shape rest = PLAIT_SCALAR;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] != 1)
            rest.dims[rest.rank++] = shape.dims[axis];
    return rest;
}

/* Libraries differ in the axes of size 1 that they give to gains and tokens. */
static bool fits_as_it_is(plait_shape given, plait_shape wanted)
{
    return same_shape(given, wanted) ||
           (squeezed(wanted).rank <= 1 && same_shape(squeezed(given), squeezed(wanted)));
}

/* Nor do all give a table of positions its first axis. */
static plait_shape with_first_axis(plait_shape given, plait_shape wanted)
{
    const bool lacking = given.rank == 2 && wanted.rank == 3 && wanted.dims[0] == 1;
    return lacking ? PLAIT_SHAPE(1, given.dims[0], given.dims[1]) : given;
}

/* As a head for other classes has. A network of another width also differs along further axes. */
static bool has_other_rows(plait_shape given, plait_shape wanted)
{
    given.dims[0] = wanted.dims[0];
    return same_shape(given, wanted);
}

static plait_status stage(const import *im, const plait_state_info *state, const origin *o)
{
    const plait_dtype dtype = plait_dtype_of(state->tensor);
    const plait_shape wanted = plait_shape_of(state->tensor);
    const char *const parts[MOST_PARTS] = {o->names[0], o->names[1], o->names[2]};
    fit_note note = {""};
    values v;
    plait_status status = values_read(&v, im->file, parts, o->count, dtype);
    if (!status)
        v.shape = with_first_axis(v.shape, wanted);
    if (!status && fits_as_it_is(v.shape, wanted)) {
        v.shape = wanted;
        status = values_write(&v, im->staged, state->name, dtype);
    } else if (!status) {
        status = fit_tensor(im->backbone, state, &v, parts[0], im->staged, &note);
    }
    const char *name = relative_name(im->backbone, state);
    const bool left_out =
        status == PLAIT_E_WEIGHT_SHAPE && im->o.partial && has_other_rows(v.shape, wanted);
    values_free(&v);
    if (left_out)
        report(im, PLAIT_WEIGHT_MISSING, name, "the file's has another number of rows");
    else if (!status)
        report(im, *note.text ? PLAIT_WEIGHT_ADAPTED : PLAIT_WEIGHT_LOADED, name,
               *note.text ? note.text : parts[0]);
    return left_out ? PLAIT_OK : status;
}

/* The tokens go first, since fitting the positions may change them. */
static plait_status stage_all(const import *im, bool tokens)
{
    plait_status status = PLAIT_OK;
    plait_state_info state = {.size = sizeof state};
    origin o;
    for (size_t cursor = 0; !status && plait_scope_next_state(im->backbone, &cursor, &state);) {
        const char *name = relative_name(im->backbone, &state);
        if (ends_with(name, "_token") == tokens && find_origin(im->file, &im->layout, name, &o))
            status = stage(im, &state, &o);
    }
    return status;
}

/* The staged state that `copy` starts as, or NULL. */
static const char *staged_source(const import *im, const plait_state_info *copy)
{
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; plait_scope_next_state(im->backbone, &cursor, &state);)
        if (state.tensor.id == copy->source.id)
            return plait_store_describe(im->staged, state.name, NULL, NULL) ? NULL : state.name;
    return NULL;
}

static plait_status stage_copies(const import *im)
{
    const plait_scope root = plait_scope_root(im->backbone.graph);
    plait_status status = PLAIT_OK;
    plait_state_info copy = {.size = sizeof copy};
    for (size_t cursor = 0; !status && plait_scope_next_state(root, &cursor, &copy);) {
        const char *source = plait_valid(copy.source) ? staged_source(im, &copy) : NULL;
        if (source)
            status =
                copy_tensor(im->staged, source, im->staged, copy.name, plait_dtype_of(copy.tensor));
    }
    return status;
}

static plait_status convert(import *im, plait_store *store)
{
    const plait_allocator *allocator = plait_store_allocator(store);
    const size_t bytes = plait_store_count(im->file) * sizeof *im->used;
    if (!(im->used = plait_allocate(allocator, bytes, 0)))
        return plait_fail(PLAIT_E_MEMORY, "no memory to match its names");
    plait_status status = choose_layout(im->file, im->backbone, im->o.prefix, &im->layout);
    if (!status)
        status = match_names(im);
    plait_release(allocator, im->used, bytes);
    if (status || (status = plait_store_new_with(0, allocator, &im->staged)) ||
        (status = stage_all(im, true)) || (status = stage_all(im, false)) ||
        (status = stage_copies(im)))
        return status;
    plait_store_free(im->file); /* before a third copy is made */
    im->file = NULL;
    return plait_store_update(store, im->staged);
}

static plait_status check_arguments(plait_scope backbone, const plait_store *store)
{
    const plait_status status = plait_graph_status(backbone.graph);
    if (status)
        return status;
    if (!plait_store_allocator(store))
        return PLAIT_E_ARGUMENT;
    plait_state_info state = {.size = sizeof state};
    if (!plait_scope_next_state(backbone, &(size_t){0}, &state))
        return plait_fail(PLAIT_E_ARGUMENT, "nothing has been built under the scope \"%s\"",
                          plait_scope_path(backbone));
    return PLAIT_OK;
}

plait_status plait_import_weights(plait_scope backbone, plait_store *store, const char *path,
                                  const plait_import_weights_options *options)
{
import im = {.o = * PLAIT_IMPORT_WEIGHTS(), .backbone = backbone };
    plait_status status = plait_read_options(&im.o, options);
    if (status || (status = check_arguments(backbone, store)) ||
        (status = plait_store_new_with(0, plait_store_allocator(store), &im.file)))
        return status;
    if (!(status = plait_store_load(im.file, path)) && (status = convert(&im, store)))
        plait_fail(status, "%s: %s", path, plait_last_error());
    plait_store_free(im.staged);
    plait_store_free(im.file);
    return status;
}
