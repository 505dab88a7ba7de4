/* A workload's inputs: seeded random numbers that depend only on an input's position. The peers
 * in bench/ draw the same ones, so their losses can be held against Plait's. */
#ifndef TRAIN_WORKLOADS_INPUTS_H
#define TRAIN_WORKLOADS_INPUTS_H

#include "plait/plan.h"

typedef enum {
    DRAW_PIXELS,    /* u8 */
    DRAW_NORMAL,    /* mean 0, variance 1 */
    DRAW_COSINES,   /* as spread out as the cosines of random 256-d vectors */
    DRAW_UNIT_ROWS, /* of length 1 along the last axis */
    DRAW_MASK,      /* along the last axis, a random three quarters are 1 and the rest 0 */
    DRAW_BOXES,     /* [..., 4]: a detector's proposals, in clusters, on an image of BOXES_SIDE */
    /* Quick to draw in any amount. For a float, a random byte b gives (b - 127.5) / 64, which bf16
     * and f16 hold exactly. An integer is the bytes themselves. */
    DRAW_BYTES,
} input_draw;

enum { BOXES_SIDE = 1024 };

typedef struct input input;

typedef struct {
    input *last;
    uint64_t count;
} input_set;

/* Declares an input of the graph. Nothing is drawn yet. */
plait_tensor inputs_declare(input_set *inputs, plait_graph *graph, const char *name,
                            plait_dtype dtype, plait_shape shape, input_draw draw);
/* Notes an input that the graph has declared by itself. */
void inputs_expect(input_set *inputs, plait_graph *graph, const char *name, plait_dtype dtype,
                   plait_shape shape, input_draw draw);

double inputs_bytes(const input_set *inputs);

plait_status inputs_draw(input_set *inputs);
/* A GPU uploads pixels at every step, as training would, and keeps the other inputs. */
plait_status inputs_bind(const input_set *inputs, plait_plan *plan);
void inputs_free(input_set *inputs);

#endif
