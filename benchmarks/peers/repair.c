/* The repair model and nothing else: repair CLIENTS JOBS prints the simulated time and the seconds that it took. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef struct {
    double time;
    int client;
} event;

static event *heap;
static int count;
static uint64_t state = 88172645463325252u;

static double exponential(double mean) {
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    return -mean * log(((state >> 12) + 0.5) / 4503599627370496.0);
}

static void push(double time, int client) {
    int at = count++;
    for (; at && heap[(at - 1) / 2].time > time; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = (event){time, client};
}

static event pop(void) {
    event first = heap[0], last = heap[--count];
    int at = 0;
    for (int child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].time < heap[child].time;
        if (last.time <= heap[child].time) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

int main(int words, char **word) {
    if (words != 3) return 2;
    int clients = atoi(word[1]), jobs = atoi(word[2]), served = -1, head = 0, waiting = 0;
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    int *done = calloc(clients, sizeof *done), *queue = calloc(clients, sizeof *queue);
    heap = calloc(clients, sizeof *heap);
    for (int client = 0; client < clients; client++) push(exponential(10), client);
    event now = {0, 0};
    while (count) {
        now = pop();
        if (now.client == served) {
            if (++done[served] < jobs) push(now.time + exponential(10), served);
            served = -1;
        } else
            queue[(head + waiting++) % clients] = now.client;
        if (served < 0 && waiting) {
            served = queue[head], head = (head + 1) % clients, waiting--;
            push(now.time + exponential(0.1), served);
        }
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%g %g\n", now.time, end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
}
