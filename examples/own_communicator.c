/* A program that uses MPI itself, and hands Plait a communicator. Its processes pair off, and each
 * pair trains one network, with a learning rate of its own.
 *
 *     mpicc own_communicator.c $(pkg-config --cflags --libs plait) && mpirun -n 4 ./a.out
 */
#include <mpi.h>
#include <stdio.h>

#include "plait/plait.h"

enum { TEAM_SIZE = 2, BATCH = 64, FEATURES = 8, STEPS = 200 };

/* Learns the largest of a sample's numbers. They are drawn by its position in the whole batch, so
 * the batch is the same for any number of ranks. */
static void declare_step(plait_graph *g, double lr)
{
    plait_tensor rows = plait_batch_index(g, BATCH / plait_graph_ranks(g));
    plait_tensor index = plait_add(plait_scale(plait_reshape(rows, PLAIT_SHAPE(-1, 1)), FEATURES),
                                   plait_iota(g, PLAIT_I64, FEATURES));
    plait_tensor x = plait_random_uniform(plait_scope_new(g, "data"), PLAIT_F32, index);

    plait_tensor y = plait_head(plait_scope_new(g, "net"), x, 32, 1, NULL);
    plait_tensor error = plait_sub(y, plait_reduce_max(x, PLAIT_AXES(1)));
    plait_tensor loss = plait_batch_mean(plait_mul(error, error), PLAIT_ALL_AXES);
    plait_minimize(loss, PLAIT_ADAMW(.lr = lr));
    plait_output(loss, "loss");
}

/* The other ranks may be waiting for this one, so a failure ends the job. */
static void check(plait_status status)
{
    if (status == PLAIT_OK)
        return;
    (void)fprintf(stderr, "own_communicator: %s\n", plait_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void train(MPI_Comm team, double lr)
{
    plait_group *group = NULL;
    check(plait_group_new(PLAIT_GROUP(.communicator = team), &group));
    plait_graph *g = plait_graph_new();
    plait_graph_set_ranks(g, plait_group_ranks(group));
    declare_step(g, lr);

    plait_store *store = NULL;
    plait_plan *plan = NULL;
    check(plait_store_new(0, &store));
    check(plait_compile(g, store, PLAIT_COMPILE(.device = "cpu", .threads = 1, .group = group),
                        &plan));
    for (int step = 0; step <= STEPS; step++) {
        float loss = 0;
        check(plait_plan_step(plan));
        check(plait_plan_read(plan, "loss", &loss, sizeof loss));
        if (plait_group_rank(group) == 0 && step % 50 == 0)
            printf("step %3d  loss %.4f  lr %g\n", step, (double)loss, lr);
    }
    plait_plan_free(plan);
    plait_store_free(store);
    plait_graph_free(g);
    plait_group_free(group);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Comm team;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const int number = rank / TEAM_SIZE;
    MPI_Comm_split(MPI_COMM_WORLD, number, rank, &team);
    train(team, 0.01 / (1 + number));
    MPI_Comm_free(&team);
    return MPI_Finalize();
}
