/* The gradient rule of each node kind. */
#ifndef GRAPH_DERIVATIVE_H
#define GRAPH_DERIVATIVE_H

#include "graph/graph.h"

/* The gradient that y's node passes to its operand number `operand`, or "none". */
plait_tensor derivative(plait_tensor y, plait_tensor dy, int operand);

#endif
