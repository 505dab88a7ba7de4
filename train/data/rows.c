#include "train/data/rows.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "plait/eval.h"
#include "train/support.h"

enum { MOST_GUESSED_CHANNELS = 4, MEASURED_VALUES = 1 << 23 };

/* Resampling and noise leave floats somewhat outside their range. */
#define SLACK 0.25

typedef struct {
    double black, white;
} value_range;

typedef struct {
    source base;
    array images;
    picture layout; /* of a row, once its elements are bytes */
    value_range range;
    int32_t *labels;
} rows;

/* ---- Reading ---- */

static const char *name_of(const source *s, int64_t item, char name[PATH_MAX])
{
    (void)s;
    snprintf(name, PATH_MAX, "%" PRId64, item);
    return name;
}

static int32_t label_of(const source *s, int64_t item)
{
    const rows *r = (const rows *)s;
    return r->labels ? r->labels[item] : NO_LABEL;
}

static int64_t identity(const source *s, int64_t item)
{
    (void)s;
    return item;
}

static int64_t stored_bytes(const source *s, int64_t item)
{
    (void)item;
    return s->form.channels * s->form.height * s->form.width * ((const rows *)s)->images.type.bytes;
}

static plait_status fetch(const source *s, int64_t item, uint8_t *to, size_t bytes)
{
    const array *a = &((const rows *)s)->images;
    return blob_read(&a->data, a->first + item * a->spacing, to, bytes);
}

static bool is_within(value_range range, double value)
{
    const double slack = SLACK * (range.white - range.black);
    return value >= range.black - slack && value <= range.white + slack;
}

/* In place, since no element is smaller than its result. */
static plait_status make_bytes(const rows *r, uint8_t *row, size_t bytes)
{
    const element_type type = r->images.type;
    const value_range range = r->range;
    const double gain = UINT8_MAX / (range.white - range.black);
    uint8_t *to = row;
    for (const uint8_t *from = row; from < row + bytes; from += type.bytes) {
        const double value = element_value(type, from), level = (value - range.black) * gain + 0.5;
        if (!is_within(range, value))
            return plait_fail(PLAIT_E_FORMAT, "a value is %g, but the others are from %g to %g",
                              value, range.black, range.white);
        *to++ = level < 0 ? 0 : level > UINT8_MAX ? UINT8_MAX : (uint8_t)level;
    }
    return PLAIT_OK;
}

static bool is_unsigned(element_type type, int bytes)
{
    return type.kind == UNSIGNED_ELEMENT && type.bytes == bytes;
}

static plait_status decode(const source *s, workspace *work, size_t bytes, image_form form,
                           picture *decoded)
{
    const rows *r = (const rows *)s;
    (void)form;
    *decoded = r->layout;
    decoded->pixels = work->stored.bytes;
    return is_unsigned(r->images.type, 1) ? PLAIT_OK : make_bytes(r, decoded->pixels, bytes);
}

static void free_rows(source *s)
{
    rows *r = (rows *)s;
    array_free(&r->images);
    free(r->labels);
    free(r);
}

static const source_kind rows_kind = {name_of, label_of, identity, stored_bytes,
                                      fetch,   decode,   free_rows};

/* ---- Axes ---- */

static plait_status guess_layout(plait_shape shape, image_layout *layout)
{
    const bool first = shape.dims[1] <= MOST_GUESSED_CHANNELS;
    const bool last = shape.dims[3] <= MOST_GUESSED_CHANNELS;
    /* Many bands, of square images. */
    const bool square_last = shape.dims[2] == shape.dims[3] && shape.dims[1] < shape.dims[2];
    const bool square_first = shape.dims[1] == shape.dims[2] && shape.dims[3] < shape.dims[2];
    if (first == last && (first || square_last == square_first))
        return plait_fail(PLAIT_E_SHAPE,
                          "the images are %" PRId64 " x %" PRId64 " x %" PRId64
                          ": say where the channels are, with layout=nchw or layout=nhwc",
                          shape.dims[1], shape.dims[2], shape.dims[3]);
    *layout = (first != last ? first : square_last) ? LAYOUT_NCHW : LAYOUT_NHWC;
    return PLAIT_OK;
}

static plait_status find_axes(rows *r, image_layout layout)
{
    plait_shape shape = r->images.shape;
    if (shape.rank == 3) {
        shape.dims[shape.rank++] = 1;
        layout = LAYOUT_NHWC;
    }
    if (shape.rank != 4)
        return plait_fail(PLAIT_E_SHAPE,
                          "the array has rank %d, but images are N x H x W, N x C x H x W or "
                          "N x H x W x C",
                          shape.rank);
    if (layout == LAYOUT_AUTO)
        TRY(guess_layout(shape, &layout));

    size_t steps[4], step = 1;
    for (int i = 1; i < 4; i++) {
        const int axis = r->images.column_major ? i : 4 - i;
        steps[axis] = step;
        step *= (size_t)shape.dims[axis];
    }
    const int c = layout == LAYOUT_NCHW ? 1 : 3, y = layout == LAYOUT_NCHW ? 2 : 1, x = y + 1;
    const int64_t *d = shape.dims;
    r->base.form = (image_form){d[c], d[y], d[x], false};
    r->layout = (picture){NULL, (int)d[c], (int)d[y], (int)d[x], steps[c], steps[y], steps[x]};
    return PLAIT_OK;
}

/* ---- What is black and what is white ---- */

/* The extremes of rows that are spread over the array. */
static plait_status measure(const rows *r, uint8_t *row, value_range *seen)
{
    const array *a = &r->images;
    const int64_t values = array_row_elements(a),
                  spacing = r->base.count * values / MEASURED_VALUES;
    *seen = (value_range){0, 0};
    for (int64_t item = 0; item < r->base.count; item += spacing + 1) {
        TRY(array_row(a, item, row));
        for (int64_t i = 0; i < values; i++) {
            const double value = element_value(a->type, row + i * a->type.bytes);
            if (isfinite(value))
                *seen = (value_range){fmin(seen->black, value), fmax(seen->white, value)};
        }
    }
    return PLAIT_OK;
}

/* Standardised pixels would fit 0 to 255 with its slack, and come out black. */
static bool suits(value_range range, value_range seen)
{
    return is_within(range, seen.black) && is_within(range, seen.white) &&
           seen.black >= range.black - SLACK * fmax(seen.white, 1);
}

static plait_status choose_range(rows *r, value_range seen)
{
    static const value_range reals[] = {{0, 1}, {-1, 1}, {0, UINT8_MAX}, {0, UINT16_MAX}};
    for (size_t i = r->images.type.kind == REAL_ELEMENT ? 0 : 2; i < COUNT_OF(reals); i++)
        if (suits(reals[i], seen)) {
            r->range = reals[i];
            return PLAIT_OK;
        }
    return plait_fail(PLAIT_E_PRECISION,
                      "the values run from %g to %g, but pixels are from 0 to 1, -1 to 1, 0 to 255 "
                      "or 0 to 65535; save them without standardising",
                      seen.black, seen.white);
}

static plait_status find_range(rows *r)
{
    r->base.sound = is_unsigned(r->images.type, 1) || is_unsigned(r->images.type, 2);
    r->range = (value_range){0, UINT16_MAX};
    if (r->base.sound)
        return PLAIT_OK;
    buffer row = {0};
    value_range seen;
    TRY(buffer_reserve(&row, (size_t)stored_bytes(&r->base, 0)));
    const plait_status status = measure(r, row.bytes, &seen);
    free(row.bytes);
    return status == PLAIT_OK ? choose_range(r, seen) : status;
}

/* ---- Opening ---- */

plait_status rows_new(array *images, image_layout layout, const char *about, source **s)
{
    rows *r = calloc(1, sizeof *r);
    if (!r) {
        array_free(images);
        return plait_fail(PLAIT_E_MEMORY, "out of memory");
    }
    r->base = (source){&rows_kind, about, .count = images->shape.dims[0]};
    r->base.in_memory = !images->data.on_disk && is_unsigned(images->type, 1);
    r->images = *images;
    *images = (array){0};
    *s = &r->base;
    TRY(find_axes(r, layout));
    return find_range(r);
}

static plait_status read_labels(const array *labels, int32_t *to, int32_t *largest)
{
    uint8_t element[sizeof(double)];
    for (int64_t i = 0; i < labels->shape.dims[0]; i++) {
        TRY(array_row(labels, i, element));
        const double label = element_value(labels->type, element);
        if (label != floor(label) || label >= PLAIT_MAX_CLASSES)
            return plait_fail(PLAIT_E_CLASSES,
                              "label %" PRId64 " is %g, but must be a whole number below %d", i,
                              label, PLAIT_MAX_CLASSES);
        to[i] = label < 0 ? NO_LABEL : (int32_t)label;
        *largest = to[i] > *largest ? to[i] : *largest;
    }
    return PLAIT_OK;
}

static plait_status name_classes(class_list *classes, int32_t largest)
{
    for (int32_t label = classes_count(classes), number; classes_count(classes) <= largest;) {
        char name[sizeof "-2147483648"];
        snprintf(name, sizeof name, "%" PRId32, label++);
        TRY(classes_add(classes, name, &number));
    }
    return PLAIT_OK;
}

plait_status rows_label(source *s, const array *labels)
{
    const int64_t count = plait_shape_count(labels->shape);
    if (count != s->count || labels->shape.dims[0] != count)
        return plait_fail(PLAIT_E_LENGTH, "there are %" PRId64 " labels for %" PRId64 " images",
                          count, s->count);
    int32_t largest = NO_LABEL, *read = calloc((size_t)count, sizeof *read);
    plait_status status = read ? read_labels(labels, read, &largest)
                               : plait_fail(PLAIT_E_MEMORY, "no room for the labels");
    if (status == PLAIT_OK)
        status = name_classes(&s->classes, largest);
    if (status == PLAIT_OK)
        ((rows *)s)->labels = read;
    else
        free(read);
    return status;
}

plait_status rows_excuse_labels(plait_status status, const dataset_options *options)
{
    if (status == PLAIT_OK || options->labelled)
        return status;
    warning("going on without labels: %s", plait_last_error());
    return PLAIT_OK;
}
