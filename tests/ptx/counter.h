/* The smallest plan that has an input, a state and an output. */
#ifndef TESTS_PTX_COUNTER_H
#define TESTS_PTX_COUNTER_H

#include "plait/plait.h"

enum { COUNT = 1000 };

#define ON(name, ...) PLAIT_COMPILE(.device = (name), __VA_ARGS__)

/* Each step adds the f32 "x", at first bound to 1, to the COUNT elements of the state "w", and
 * gives their old "sum". */
typedef struct {
    plait_store *store;
    plait_plan *plan;
} counter;

plait_status compile_counter(plait_store *store, const plait_compile_options *options,
                             plait_plan **plan);
/* In a new store. Free it even if this fails. */
plait_status counter_start(counter *c, const plait_compile_options *options);
void counter_free(const counter *c);

/* The state's last element. */
plait_status read_count(plait_store *store, float *count);
void assert_count(plait_store *store, float expected);

#endif
