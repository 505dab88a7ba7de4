/* Built both as C11 and as C++17: the macros must mean the same in each, and train a model. */
#include <stdio.h>

#include "plait/plait.h"

static int failures;

#define EXPECT(condition) expect(condition, #condition)

static void expect(bool holds, const char *condition)
{
    if (!holds) {
        printf("not so: %s\n", condition);
        failures++;
    }
}

static void shapes(size_t rows)
{
    const plait_shape shape = PLAIT_SHAPE(rows, 3, -1);
    EXPECT(shape.rank == 3 && shape.dims[0] == 7 && shape.dims[2] == -1 && shape.dims[3] == 0);
    EXPECT(PLAIT_SHAPE(1, 2, 3, 4, 5, 6, 7, 8).dims[7] == 8);
    EXPECT(PLAIT_SCALAR.rank == 0 && PLAIT_AXES(2).rank == 1 && PLAIT_ALL_AXES.rank == -1);
}

static void defaults_and_settings(void)
{
    EXPECT(PLAIT_CONV()->stride == 1 && PLAIT_CONV()->size == sizeof(plait_conv_options));
    EXPECT(PLAIT_STATE()->value == 0);

    int evaluations = 0;
    const plait_optimizer *lars = PLAIT_LARS(.trust = ++evaluations, .lr = 2, );
    const plait_optimizer *other = PLAIT_LARS(.lr = 3);
    EXPECT(lars->kind == PLAIT_OPTIMIZER_LARS && lars->momentum == 0.9 && !lars->nesterov);
    EXPECT(lars->lr == 2 && other->lr == 3 && lars->trust == 1 && evaluations == 1);

    const plait_knn_options *knn = PLAIT_KNN(.compile = PLAIT_COMPILE(.threads = 5), .k = 4);
    EXPECT(knn->k == 4 && knn->compile->threads == 5 && knn->compile->fuse);

    for (int i = 0; i < 2; i++) {
        plait_head_options *head = PLAIT_HEAD(.layers = 3 + i);
        EXPECT(head->layers == 3 + i && head->batch_norm);
        head->batch_norm = false;
    }
}

static void training(void)
{
    plait_graph *g = plait_graph_new();
    plait_scope model = plait_scope_new(g, "model");
    plait_tensor w = plait_state(model, "w", PLAIT_F64, PLAIT_SHAPE(1, 2),
                                 PLAIT_STATE(.value = 4, .parameter = true));
    plait_tensor loss = plait_sum(plait_mul(w, w), PLAIT_ALL_AXES);
    const plait_parameter_group groups[] = {PLAIT_PARAMETER_GROUP(model, .lr_scale = 0.5)};
    plait_minimize(loss, PLAIT_SGD(.groups = groups, .group_count = 1, .momentum = 0, .lr = 0.5));

    plait_store *store = NULL;
    plait_plan *plan = NULL;
    double after[2] = {0, 0};
    EXPECT(!plait_store_new(0, &store));
    EXPECT(!plait_compile(g, store, PLAIT_COMPILE(.device = "cpu"), &plan));
    EXPECT(!plait_plan_step(plan) && !plait_plan_step(plan));
    EXPECT(!plait_store_read(store, "model.w", after, sizeof after));
    EXPECT(after[0] == 1 && after[1] == 1);
    plait_plan_free(plan);
    plait_store_free(store);
    plait_graph_free(g);
}

int main(void)
{
    shapes(7);
    defaults_and_settings();
    training();
    return failures != 0;
}
