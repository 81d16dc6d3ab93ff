#include "pamelakit.h"

void nap(int milliseconds);

void nap(int milliseconds) {
    struct timespec length = {0, milliseconds * 1000000L};
    PK_REGION("nap");
    nanosleep(&length, NULL);
}
