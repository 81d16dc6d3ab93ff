#include "pamelakit.h"
#ifdef _OPENMP
#include <omp.h>
#endif

void nap(int milliseconds); /* in another translation unit */

int main(int count, char **words) {
    int sum = 0, round;
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    PK_REGION("main");
    for (round = 0; round < 3; round++) {
        pk_team team = pk_fork();
#ifdef _OPENMP
#pragma omp parallel num_threads(3)
#endif
        {
            pk_start(team);
            nap(2);
            PK_BARRIER();
            PK_LOCK("sum", pthread_mutex_lock(&mutex));
            sum++;
            nap(1);
            PK_UNLOCK("sum", pthread_mutex_unlock(&mutex));
            pk_finish(team);
        }
        pk_join(team);
    }
    for (round = 0; round < 40000; round++) {
        pk_begin("tiny");
        pk_end("tiny");
    }
    if (count > 1) {
        pk_begin(words[1]);
        abort();
    }
    printf("%d\n", sum);
    return 0;
}
