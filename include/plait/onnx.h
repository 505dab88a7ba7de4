/* Writing a graph, with its weights, as an ONNX model. For a recipe, see plait/weights.h. */
#ifndef PLAIT_ONNX_H
#define PLAIT_ONNX_H

#include "plait/graph.h"
#include "plait/store.h"

typedef struct {
    size_t size;
    /* Optional: the same graph, built for another batch size, which is the first input's first
     * axis. Every size that differs between the two is then free in the model. The batch sizes
     * should be those of no other axis, and not 1: 1009 and 1013 do well. */
    const plait_graph *other_batch;
} plait_export_onnx_options;

#define PLAIT_EXPORT_ONNX(...) PLAIT_OPTIONS(plait_export_onnx_options, __VA_ARGS__)

/* Writes the graph's inputs and outputs under their own names, in opset 18, atomically. Its states
 * become constants with the store's values, assignments and the graph's precision are left out, and
 * the store's metadata becomes the model's.
 *
 * It fails with the graph's error; ARGUMENT, naming the node, for a host function, a random draw or
 * a filter's gradient; PRECISION for a narrow type; SHAPE if the two graphs differ in more than
 * sizes in proportion to the batch; ARGUMENT, WEIGHT_SHAPE or NON_FINITE for a state that the store
 * lacks or has wrong; LIMIT if the file would reach 2 GiB; or IO. Then `path` is as it was. */
PLAIT_API plait_status plait_export_onnx(const plait_graph *graph, plait_store *store,
                                         const char *path,
                                         const plait_export_onnx_options *options);

#endif
