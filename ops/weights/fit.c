/* Each way of fitting is a few nodes, which the reference device runs on the staged store. */
#include "ops/weights/fit.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ops/job.h"
#include "ops/weights/layouts.h"

typedef struct {
    plait_scope layer; /* the namesake of the state's scope, in the fitting's own graph */
    const plait_store *staged;
    const char *name; /* within that */
    plait_shape wanted;
    fit_note *note;
} fitting;

/* Gives "none" for a tensor that it does not apply to. */
typedef plait_tensor fitter(const fitting *f, plait_tensor x);

static const plait_tensor NONE = {0};

/* ---- The first filters ---- */

/* Grey is colour with three equal channels, so either way the response is kept. */
static plait_tensor fit_channels(const fitting *f, plait_tensor x)
{
    const int64_t has = plait_dim(x, 1), wants = f->wanted.dims[1];
    if (f->wanted.rank != 4 || rank_of(x) != 4 || has * wants != 3)
        return NONE;
    (void)snprintf(f->note->text, sizeof f->note->text, "%s",
                   wants == 1 ? "colour filters summed for grey images"
                              : "grey filters shared among three colours");
    return wants == 1 ? plait_sum(x, PLAIT_AXES(1))
                      : plait_scale(plait_concat(plait_concat(x, x, 1), x, 1), 1.0 / 3);
}

/* ---- Tables over a square grid ---- */

/* 0 if `count` is no square. */
static int64_t side_of(int64_t count)
{
    const int64_t side = count > 0 ? llround(sqrt((double)count)) : 0;
    return side * side == count ? side : 0;
}

/* A staged token, [1, count, D], or "none". */
static plait_tensor staged_token(const fitting *f, const char *name)
{
    const char *path = plait_scope_path(f->layer);
    char full[NAME_BYTES];
    (void)snprintf(full, sizeof full, "%s%s%s", path, *path ? "." : "", name);
    plait_dtype dtype;
    plait_shape shape;
    if (plait_store_describe(f->staged, full, &dtype, &shape) != PLAIT_OK)
        return NONE;
    return plait_state(f->layer, name, dtype, shape, NULL);
}

/* The rows that precede the grid: the class token's, none, or also the registers'. Else -1. */
static int64_t leading_rows(int64_t rows, int64_t registers)
{
    const int64_t choices[] = {1, 0, 1 + registers};
    for (size_t i = 0; i < LENGTH_OF(choices); i++)
        if (side_of(rows - choices[i]))
            return choices[i];
    return -1;
}

/* A position that is only ever added to one token may as well be part of it. */
static void fold_into(plait_tensor token, plait_tensor table, int64_t first)
{
    if (!is_given(token))
        return;
    const plait_tensor rows = plait_slice(table, 1, first, first + plait_dim(token, 1), 1);
    plait_assign(token, plait_add(token, cast_like(rows, token)));
}

/* [1, from * from, D] to [1, to * to, D], as timm does. */
static plait_tensor resample(plait_tensor grid, int64_t from, int64_t to)
{
    if (from == to)
        return grid;
    grid = plait_reshape(plait_transpose(grid), PLAIT_SHAPE(1, -1, from, from));
    grid =
        plait_resize(grid, to, to, PLAIT_RESIZE(.mode = PLAIT_RESIZE_BICUBIC, .antialias = true));
    return plait_transpose(plait_reshape(grid, PLAIT_SHAPE(1, -1, to * to)));
}

static plait_tensor fit_positions(const fitting *f, plait_tensor x)
{
    if (strcmp(f->name, "pos_embed") != 0 || f->wanted.rank != 3 || rank_of(x) != 3 ||
        plait_dim(x, 0) != 1 || plait_dim(x, 2) != f->wanted.dims[2])
        return NONE;
    const plait_tensor registers = staged_token(f, "reg_token");
    const int64_t count = is_given(registers) ? plait_dim(registers, 1) : 0, rows = plait_dim(x, 1);
    const int64_t has = leading_rows(rows, count), wants = leading_rows(f->wanted.dims[1], count);
    if (has < 0 || wants < 0)
        return NONE;
    if (has > 0 && wants == 0)
        fold_into(staged_token(f, "cls_token"), x, 0);
    if (has > 1 && wants <= 1)
        fold_into(registers, x, 1);

    const int64_t from = side_of(rows - has), to = side_of(f->wanted.dims[1] - wants);
    if (from == to)
        (void)snprintf(f->note->text, sizeof f->note->text,
                       "the tokens' own positions rearranged, to the same effect");
    else
        (void)snprintf(f->note->text, sizeof f->note->text,
                       "resampled from %" PRId64 " to %" PRId64 " patches a side", from, to);
    const int64_t kept = has < wants ? has : wants;
    const plait_tensor grid =
        plait_pad(resample(plait_slice(x, 1, has, rows, 1), from, to), 1, wants - kept, 0);
    return kept ? plait_concat(plait_slice(x, 1, 0, kept, 1), grid, 1) : grid;
}

/* Swin's biases are by offset, so those of a smaller window are the middle of the table. */
static plait_tensor fit_offsets(const fitting *f, plait_tensor x)
{
    const int64_t from = side_of(plait_dim(x, 0)), to = side_of(f->wanted.dims[0]);
    if (!ends_with(f->name, "relative_position_bias_table") || rank_of(x) != 2 || !to ||
        from < to || (from - to) % 2)
        return NONE;
    (void)snprintf(f->note->text, sizeof f->note->text,
                   "cut from a window of %" PRId64 " to one of %" PRId64, from / 2 + 1, to / 2 + 1);
    x = plait_reshape(x, PLAIT_SHAPE(from, from, -1));
    for (int axis = 0; axis < 2; axis++)
        x = plait_slice(x, axis, (from - to) / 2, (from + to) / 2, 1);
    return plait_reshape(x, PLAIT_SHAPE(to * to, -1));
}

/* ---- A text's positions ---- */

/* A causal encoder gives the same for a text that fits a shorter context. */
static plait_tensor fit_context(const fitting *f, plait_tensor x)
{
    if (strcmp(f->name, "pos_embed") != 0 || f->wanted.rank != 2 || rank_of(x) != 2 ||
        plait_dim(x, 0) < f->wanted.dims[0])
        return NONE;
    (void)snprintf(f->note->text, sizeof f->note->text,
                   "cut from a context of %" PRId64 " to one of %" PRId64, plait_dim(x, 0),
                   f->wanted.dims[0]);
    return plait_slice(x, 0, 0, f->wanted.dims[0], 1);
}

static plait_tensor try_fitters(const fitting *f, plait_tensor x)
{
    static fitter *const fitters[] = {fit_channels, fit_positions, fit_offsets, fit_context};
    for (size_t i = 0; i < LENGTH_OF(fitters); i++) {
        const plait_tensor fitted = fitters[i](f, x);
        if (is_given(fitted))
            return fitted;
    }
    return NONE;
}

plait_status fit_tensor(plait_scope backbone, const plait_state_info *state, const values *given,
                        const char *source, plait_store *staged, fit_note *note)
{
    job j = job_start(plait_store_allocator(staged));
    const char *dot = strrchr(state->name, '.');
    char path[NAME_BYTES];
    (void)snprintf(path, sizeof path, "%.*s", dot ? (int)(dot - state->name) : 0, state->name);
    const fitting f = {dot ? plait_scope_new(j.graph, path) : j.root, staged,
                       dot ? dot + 1 : state->name, plait_shape_of(state->tensor), note};
    plait_tensor fitted = NONE;
    if (plait_shape_count(given->shape))
        fitted = try_fitters(&f, plait_constant(j.graph, PLAIT_F64, given->shape, given->at));
    if (!is_given(fitted) || !same_shape(plait_shape_of(fitted), f.wanted))
        plait_refuse(j.root, PLAIT_E_WEIGHT_SHAPE, "%s is %s, but the backbone's %s is %s", source,
                     format_shape(given->shape).text, relative_name(backbone, state),
                     format_shape(f.wanted).text);
    const plait_dtype dtype = plait_dtype_of(state->tensor);
    plait_assign(plait_state(f.layer, f.name, dtype, f.wanted, NULL), plait_cast(fitted, dtype));
    job_compile(&j, staged, PLAIT_COMPILE(.device = "reference"));
    job_step(&j);
    return job_finish(&j);
}
