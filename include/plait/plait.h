/* Plait: a whole training step as one static, fused, compiled graph.
 *
 * These rules hold for every call, unless its own comment says otherwise.
 *
 * Names. A function is plait_OBJECT_verb, or is named after the operation that it builds. Objects
 * come from _new, or from plait_compile. The options of plait_X are plait_X_options, made by the
 * macro PLAIT_X; those that several functions share are named after what they have in common.
 * Limits are PLAIT_MAX_ and PLAIT_MIN_. Names have Oxford spelling: centre, colour, normalize.
 *
 * Arguments come in the order scope or object, tensors or data, sizes, options, results. The size
 * of an axis, such as a width, a side or a number of classes, is an int64_t. The length of a C
 * array is a size_t. Axes, a kernel's geometry and numbers of layers, heads and views are ints.
 *
 * Errors. A call that returns plait_status gives PLAIT_OK, or else a named error whose cause is in
 * plait_last_error(). A call that builds a graph sticks its error to the graph instead: see
 * plait/graph.h. Comments name errors without their PLAIT_E_. Any call may also fail with ARGUMENT
 * for a NULL that it needs or a setting out of range, with LIMIT past a PLAIT_MAX_ constant, and
 * with MEMORY. The library never prints, exits or aborts.
 *
 * Ownership. Graphs, stores, plans, groups and tokenizers are the caller's, to free once with their
 * _free, which ignores NULL. Nothing else is ever freed by the caller. Strings, arrays and options
 * that are passed in are read only during the call. A returned string lives as long as the object
 * that it came from, or for ever if there is none.
 *
 * Threads. There is no mutable global state. A graph is used by one thread at a time, and so is a
 * store together with all its plans; the thread may change between calls. Different graphs and
 * stores may be used at once, and so may any call that takes no such object.
 *
 * Shapes. Data is dense and row-major, and in a graph every size is at least 1. N counts samples,
 * C channels, H and W pixels, and D features.
 */
#ifndef PLAIT_H
#define PLAIT_H

#include "plait/augment.h"
#include "plait/backbones.h"
#include "plait/base.h"
#include "plait/blocks.h"
#include "plait/boxes.h"
#include "plait/clustering.h"
#include "plait/detection.h"
#include "plait/detr.h"
#include "plait/eval.h"
#include "plait/graph.h"
#include "plait/group.h"
#include "plait/heads.h"
#include "plait/host.h"
#include "plait/images.h"
#include "plait/layers.h"
#include "plait/losses.h"
#include "plait/masked.h"
#include "plait/masks.h"
#include "plait/methods.h"
#include "plait/onnx.h"
#include "plait/optim.h"
#include "plait/plan.h"
#include "plait/queue.h"
#include "plait/random.h"
#include "plait/regions.h"
#include "plait/store.h"
#include "plait/tensor.h"
#include "plait/text.h"
#include "plait/transformer.h"
#include "plait/weights.h"

#endif
