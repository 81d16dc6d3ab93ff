/* A parallel quicksort. The threads take ranges from one stack, under one lock.
 *
 *   quicksort THREADS [NUMBERS [SMALLEST]]      ranges of up to SMALLEST numbers are sorted by insertion
 */
#include "pamelakit.h"

#include <sched.h>
#include <stdatomic.h>

enum { MOST_THREADS = 256 };

typedef struct {
    long from, to;
} range;

static unsigned *numbers;
static long smallest;
static range *stack;
static atomic_long height, unsorted;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void push(range part) {
    PK_LOCK("stack", pthread_mutex_lock(&lock));
    stack[height] = part;
    height++;
    PK_UNLOCK("stack", pthread_mutex_unlock(&lock));
}

static int pop(range *part) {
    while (unsorted) {
        int found = 0;
        if (height) {
            PK_LOCK("stack", pthread_mutex_lock(&lock));
            if ((found = height > 0)) *part = stack[--height];
            PK_UNLOCK("stack", pthread_mutex_unlock(&lock));
        }
        if (found) return 1;
        sched_yield();
    }
    return 0;
}

/* Hoare's: nothing before the result is larger than anything after it. */
static long partition(range part) {
    PK_REGION("partition");
    long left = part.from - 1, right = part.to;
    unsigned pivot = numbers[(part.from + part.to - 1) / 2];
    for (;;) {
        while (numbers[++left] < pivot) continue;
        while (numbers[--right] > pivot) continue;
        if (left >= right) return right + 1;
        unsigned kept = numbers[left];
        numbers[left] = numbers[right], numbers[right] = kept;
    }
}

static void insertion(range part) {
    PK_REGION("insertion");
    for (long next = part.from + 1, at; next < part.to; next++) {
        unsigned number = numbers[next];
        for (at = next; at > part.from && numbers[at - 1] > number; at--) numbers[at] = numbers[at - 1];
        numbers[at] = number;
    }
}

static void *work(void *team) {
    pk_start(*(pk_team *)team);
    for (range part; pop(&part); unsorted -= part.to - part.from) {
        while (part.to - part.from > smallest) {
            long middle = partition(part);
            push((range){middle, part.to});
            part.to = middle;
        }
        insertion(part);
    }
    pk_finish(*(pk_team *)team);
    return NULL;
}

static void generate(long count) {
    PK_REGION("generate");
    uint64_t state = 1;
    for (long at = 0; at < count; at++)
        for (int round = 0; round < 8; round++) {
            state = state * 6364136223846793005u + 1442695040888963407u;
            numbers[at] = numbers[at] << 4 | (unsigned)(state >> 60);
        }
}

int main(int count, char **words) {
    long threads = count > 1 ? atol(words[1]) : 0, size = count > 2 ? atol(words[2]) : 2000000;
    smallest = count > 3 ? atol(words[3]) : 64;
    if (threads < 1 || threads > MOST_THREADS || size < 1 || smallest < 1)
        return fputs("usage: quicksort THREADS [NUMBERS [SMALLEST]]\n", stderr), 2;
    numbers = calloc(size, sizeof *numbers), stack = calloc(size, sizeof *stack);
    if (!numbers || !stack) return perror("quicksort"), 1;

    generate(size);
    unsorted = size;
    push((range){0, size});
    pthread_t others[MOST_THREADS];
    pk_team team = pk_fork();
    for (int other = 1; other < threads; other++)
        if ((errno = pthread_create(&others[other], NULL, work, &team))) return perror("quicksort"), 1;
    work(&team);
    for (int other = 1; other < threads; other++) pthread_join(others[other], NULL);
    pk_join(team);

    for (long at = 1; at < size; at++)
        if (numbers[at - 1] > numbers[at]) return puts("not sorted"), 1;
    return puts("sorted"), 0;
}
