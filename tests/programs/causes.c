/* Four threads that work by sleeping, with the problem that the first argument names in the region `work`. */
#include "pamelakit.h"

static const char *problem;
static int threads = 4;
static pthread_barrier_t barrier;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int is(const char *name) { return !strcmp(problem, name); }

static void nap(const char *region, double milliseconds) {
    struct timespec time = {0, (long)(milliseconds * 1e6)};
    pk_begin(region), nanosleep(&time, NULL), pk_end(region);
}

static void *thread(void *argument) {
    long number = (long)argument;
    for (int step = 0; step < 8; step++) {
        if (is("lock")) {
            PK_LOCK("table", pthread_mutex_lock(&lock));
            nap("work", 2);
            PK_UNLOCK("table", pthread_mutex_unlock(&lock));
        }
        if (is("serial") && number == 0) nap("work", 8);
        if (is("uneven")) nap("work", number == 2 ? 8 : 1);
        if (is("turns")) nap("work", number == step % 4 ? 8 : 3);
        if (is("steps") || is("none")) nap("work", 8);
        if (is("scaling")) {
            nap("shared", 12.0 / threads);
            PK_WAIT("step", pthread_barrier_wait(&barrier));
            if (number == 0) nap("alone", 3);
        }
        if (is("serial")) nap("aside", number ? 3 : 0);
        if (!is("none") && !is("lock")) PK_WAIT("step", pthread_barrier_wait(&barrier));
    }
    return NULL;
}

int main(int count, char **words) {
    pthread_t team[8];
    problem = words[1];
    if (count > 2) threads = atoi(words[2]);
    pthread_barrier_init(&barrier, NULL, (unsigned)threads);
    for (long number = 1; number < threads; number++) pthread_create(&team[number], NULL, thread, (void *)number);
    thread(NULL);
    for (int number = 1; number < threads; number++) pthread_join(team[number], NULL);
    return 0;
}
