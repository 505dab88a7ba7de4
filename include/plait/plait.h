/* Plait: a whole training step as one static, fused, compiled graph. */
#ifndef PLAIT_H
#define PLAIT_H

#include "plait/augment.h"
#include "plait/base.h"
#include "plait/eval.h"
#include "plait/graph.h"
#include "plait/layers.h"
#include "plait/losses.h"
#include "plait/methods.h"
#include "plait/optim.h"
#include "plait/plan.h"
#include "plait/store.h"
#include "plait/tensor.h"

#endif
