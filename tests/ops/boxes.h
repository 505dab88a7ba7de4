/* Shorthands for the tests of boxes. They build on the example `e`. */
#ifndef TESTS_OPS_BOXES_H
#define TESTS_OPS_BOXES_H

#include <math.h>

#include "tests/ops/agreement.h"
#include "tests/ops/refusal.h"

#define LIST(type, ...) ((type[]){__VA_ARGS__})
#define LENGTH(...) ((int64_t)COUNT_OF(LIST(double, __VA_ARGS__)))

/* Each is for one image: [1, count, 4] or [1, count]. */
#define BOXES(...) reals(e, PLAIT_SHAPE(1, LENGTH(__VA_ARGS__) / 4, 4), LIST(double, __VA_ARGS__))
#define ROW(...) reals(e, PLAIT_SHAPE(1, LENGTH(__VA_ARGS__)), LIST(double, __VA_ARGS__))
#define INTEGERS(...) plait_cast(ROW(__VA_ARGS__), PLAIT_I64)
#define FLAGS(...) plait_cast(ROW(__VA_ARGS__), PLAIT_BOOL)

/* `result` is built without an error, and then the step fails with this one. */
#define FAILS(status, words, result)                                                               \
    do {                                                                                           \
        example *e = example_new(PLAIT_F64);                                                       \
        plait_output(result, "y");                                                                 \
        example_compile(e, "reference");                                                           \
        assert_status(plait_plan_step(e->plan), PLAIT_E_##status, words);                          \
        example_free(e);                                                                           \
    } while (0)

/* Boxes [..., 4] that mostly overlap, from numbers within [-1, 1] of that shape. */
static inline plait_tensor boxes_from(example *e, plait_tensor numbers)
{
    return plait_add(numbers, reals(e, PLAIT_SHAPE(4), LIST(double, 0, 0, 2.1, 2.1)));
}

#endif
