/* Pairs of kernels that do the same work and differ in one fault. Run as: kernels NAME */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 1024, VALUES = 1 << 15, PASSES = 40 };
static double matrix[SIDE][SIDE];
static int values[VALUES];

double rows(void) {
    double sum = 0;
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++) sum += matrix[i][j];
    return sum;
}

double columns(void) {
    double sum = 0;
    for (int j = 0; j < SIDE; j++)
        for (int i = 0; i < SIDE; i++) sum += matrix[i][j];
    return sum;
}

double filter(void) {
    volatile long kept = 0; /* volatile, or the branch would become a conditional move */
    for (int pass = 0; pass < PASSES; pass++)
        for (int i = 0; i < VALUES; i++)
            if (values[i] >= 128) kept += values[i];
    return kept;
}

long fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

double spin(long turns) {
    volatile double sum = 0;
    for (long i = 0; i < turns; i++) sum += i;
    return sum;
}

double calls(long turns) {
    double sum = fibonacci(15);
    for (int i = 0; i < 3; i++) sum += spin(turns);
    return sum;
}

int main(int count, char **words) {
    const char *name = count > 1 ? words[1] : "";
    int sorted = !strcmp(name, "sorted");
    if (sorted || !strcmp(name, "random")) {
        for (int i = 0; i < VALUES; i++) values[i] = sorted ? i * 256 / VALUES : rand() % 256;
        printf("%g\n", filter());
    } else if (!strcmp(name, "calls")) {
        printf("%g\n", calls(count > 2 ? atol(words[2]) : 1000));
    } else {
        matrix[count][count] = count;
        printf("%g\n", strcmp(name, "rows") ? columns() : rows());
    }
    return 0;
}
