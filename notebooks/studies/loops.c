/* Three loops over one matrix of doubles. Prints the CPU seconds of each. */
#include <stdio.h>
#include <time.h>

enum { N = 4096, DEGREE = 16 };
static double matrix[N][N];
static volatile double result;

/* One flop for each element. */
__attribute__((noipa)) static double by_rows(void) {
    double sum = 0;
    for (int row = 0; row < N; row++)
        for (int column = 0; column < N; column++) sum += matrix[row][column];
    return sum;
}

/* The same flops, in another order. */
__attribute__((noipa)) static double by_columns(void) {
    double sum = 0;
    for (int column = 0; column < N; column++)
        for (int row = 0; row < N; row++) sum += matrix[row][column];
    return sum;
}

/* 2 DEGREE + 1 flops for each element. */
__attribute__((noipa)) static double polynomial(void) {
    double sum = 0;
    for (int row = 0; row < N; row++)
        for (int column = 0; column < N; column++) {
            double value = 0.5;
#pragma GCC unroll 16
            for (int power = 1; power <= DEGREE; power++) value = value * matrix[row][column] + power;
            sum += value;
        }
    return sum;
}

static void report(const char *name, double (*loop)(void)) {
    clock_t start = clock();
    result = loop();
    printf("%s %g\n", name, (double)(clock() - start) / CLOCKS_PER_SEC);
}

int main(void) {
    for (int row = 0; row < N; row++)
        for (int column = 0; column < N; column++) matrix[row][column] = (double)column / N;
    report("by_rows", by_rows);
    report("by_columns", by_columns);
    report("polynomial", polynomial);
    return 0;
}
