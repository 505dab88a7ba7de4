/* The definition of every node that is computed from others: slow, unfused, and all floats f64. */
#ifndef RUNTIME_EVALUATE_H
#define RUNTIME_EVALUATE_H

#include "graph/graph.h"

/* A node with its elements, dense and row-major. */
typedef struct {
    const node *node;
    scalar *at;
} evaluated;

/* Fills `out`, which shares no memory with its operands `in`. Nodes that stand for the caller's
 * data or for results are the caller's business, and are left alone. */
void evaluate(evaluated out, const evaluated in[NODE_OPERANDS]);

#endif
