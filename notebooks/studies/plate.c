/* Heat in a square plate that many small heaters warm, and that cools at its surface.
 * Each MPI rank has a strip of rows. The number of ranks must divide N. Lesson 11 shows how to build and record it. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "pamelakit.h"

enum { N = 2048, HEATERS = 40000, STEPS = 10 };

static int rank, ranks, rows, first_row;
static double (*now)[N], (*next)[N]; /* Rows 1 to `rows` are our own. The rows around them are copies. */

/* Swap edge rows with the ranks above and below. */
static void exchange(void) {
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int below = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
    MPI_Sendrecv(now[1], N, MPI_DOUBLE, above, 0, now[rows + 1], N, MPI_DOUBLE, below, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(now[rows], N, MPI_DOUBLE, below, 0, now[0], N, MPI_DOUBLE, above, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

/* Let the heat spread and escape, and return the highest temperature in our strip. */
static double spread(void) {
    PK_REGION("spread");
    double hottest = 0;
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j < N - 1; j++) {
            double mean = (now[i - 1][j] + now[i + 1][j] + now[i][j - 1] + now[i][j + 1]) / 4;
            next[i][j] = mean - 0.01 * pow(mean, 1.25);
            hottest = fmax(hottest, next[i][j]);
        }
    return hottest;
}

/* Add the heat of the heaters in our strip. Each flickers at its own pace. */
static void heaters(int step) {
    PK_REGION("heaters");
    for (int h = 0; h < HEATERS; h++) {
        int i = h * 7919 % N - first_row + 1;
        int j = h % (N - 2) + 1;
        double power = exp(sin(0.001 * h * step));
        if (i >= 1 && i <= rows)
            next[i][j] += power;
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (N % ranks != 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    rows = N / ranks;
    first_row = rank * rows;

    pk_begin("set_up");
    now = malloc((rows + 2) * sizeof *now);
    next = malloc((rows + 2) * sizeof *next);
    for (int i = 0; i < rows + 2; i++)
        for (int j = 0; j < N; j++)
            now[i][j] = next[i][j] = 20;
    pk_end("set_up");

    double hottest;
    for (int step = 1; step <= STEPS; step++) {
        exchange();
        hottest = spread();
        heaters(step);
        MPI_Allreduce(MPI_IN_PLACE, &hottest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        double (*old)[N] = now;
        now = next;
        next = old;
    }
    if (rank == 0)
        printf("The hottest point is at %.6f degrees.\n", hottest);
    MPI_Finalize();
}
