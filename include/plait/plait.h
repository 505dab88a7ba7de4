/* Plait: a whole training step as one static, fused, compiled graph. */
#ifndef PLAIT_H
#define PLAIT_H

#include "plait/base.h"
#include "plait/graph.h"
#include "plait/plan.h"
#include "plait/store.h"
#include "plait/tensor.h"

#endif
