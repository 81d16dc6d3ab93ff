/* Scales each column of a grid in turn, eight times over. Prints the CPU seconds for three layouts of the grid. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROWS = 16384, COLUMNS = 512, PASSES = 8 };
static double grid[ROWS * (COLUMNS + 1)], copy[ROWS * COLUMNS];

__attribute__((noipa)) static void scale(double *column, long stride) {
    for (long row = 0; row < ROWS; row++) column[row * stride] *= 1.0001;
}

static void in_place(long stride) {
    for (int pass = 0; pass < PASSES; pass++)
        for (int column = 0; column < COLUMNS; column++) scale(grid + column, stride);
}

static void transposed(long stride) {
    for (long column = 0; column < COLUMNS; column++)
        for (long row = 0; row < ROWS; row++) copy[column * ROWS + row] = grid[row * stride + column];
    for (int pass = 0; pass < PASSES; pass++)
        for (long column = 0; column < COLUMNS; column++) scale(copy + column * ROWS, 1);
}

static void report(const char *name, void (*run)(long), long stride) {
    clock_t start = clock();
    run(stride);
    printf("%s %g\n", name, (double)(clock() - start) / CLOCKS_PER_SEC);
}

int main(void) {
    for (long at = 0; at < ROWS * (COLUMNS + 1); at++) grid[at] = copy[at % (ROWS * COLUMNS)] = 1;
    report("plain", in_place, COLUMNS);
    report("padded", in_place, COLUMNS + 1);
    report("transposed", transposed, COLUMNS);
    return 0;
}
