/* Counts the outlines in each frame of a film. One thread smooths a frame, takes its gradient and thresholds that,
 * while another labels the frame before.
 *
 *   pipeline [smooth] [label]      a stage that is named uses a better algorithm, with the same result
 */
#include "pamelakit.h"

#include <math.h>

enum { SIDE = 256, PIXELS = SIDE * SIDE, FRAMES = 60, RADIUS = 2, EDGE = 8 };
#define EACH_PIXEL(at, edge) \
    for (int y = edge; y < SIDE - (edge); y++) \
        for (int at = y * SIDE + (edge); at < (y + 1) * SIDE - (edge); at++)

static unsigned char film[PIXELS + FRAMES], masks[2][PIXELS];
static int smoothed[PIXELS], slopes[PIXELS], labels[PIXELS], fast_smooth, fast_label;
static long outlines;
static pthread_barrier_t handover;

static void smooth(const unsigned char *frame) {
    PK_REGION("smooth");
    static int rows[PIXELS];
    if (fast_smooth) { /* a box is a row of columns */
        EACH_PIXEL(at, RADIUS) rows[at] = frame[at - 2] + frame[at - 1] + frame[at] + frame[at + 1] + frame[at + 2];
        EACH_PIXEL(at, 2 * RADIUS)
        smoothed[at] = rows[at - 2 * SIDE] + rows[at - SIDE] + rows[at] + rows[at + SIDE] + rows[at + 2 * SIDE];
        return;
    }
    EACH_PIXEL(at, 2 * RADIUS) {
        int sum = 0;
        for (int down = -RADIUS; down <= RADIUS; down++)
            for (int across = -RADIUS; across <= RADIUS; across++) sum += frame[at + down * SIDE + across];
        smoothed[at] = sum;
    }
}

static void gradient(void) {
    PK_REGION("gradient");
    EACH_PIXEL(at, EDGE) {
        const int *s = smoothed + at;
        float straight = hypotf(s[1] - s[-1], s[SIDE] - s[-SIDE]);
        float diagonal = hypotf(s[SIDE + 1] - s[-SIDE - 1], s[SIDE - 1] - s[1 - SIDE]);
        slopes[at] = (int)(straight + diagonal / 2);
    }
}

/* Keeps what is steeper than the frame's geometric mean. */
static void threshold(unsigned char *mask) {
    PK_REGION("threshold");
    double sum = 0;
    EACH_PIXEL(at, EDGE) sum += log(1 + slopes[at]);
    double mean = exp(sum / ((SIDE - 2 * EDGE) * (SIDE - 2 * EDGE)));
    EACH_PIXEL(at, EDGE) mask[at] = slopes[at] > 1.65 * mean;
}

/* Each pixel takes the least label beside it, until none changes. */
static int spread(const unsigned char *mask) {
    int count = 0;
    for (int at = 0; at < PIXELS; at++) labels[at] = mask[at] ? at : PIXELS;
    for (int changed = 1, step = 1; changed; step = -step) {
        changed = 0;
        for (int at = step > 0 ? SIDE : PIXELS - SIDE - 1; at >= SIDE && at < PIXELS - SIDE; at += step) {
            if (!mask[at]) continue;
            int least = labels[at], beside[] = {labels[at - 1], labels[at + 1], labels[at - SIDE], labels[at + SIDE]};
            for (int side = 0; side < 4; side++) least = beside[side] < least ? beside[side] : least;
            changed |= least < labels[at];
            labels[at] = least;
        }
    }
    for (int at = 0; at < PIXELS; at++) count += labels[at] == at;
    return count;
}

/* Wipes each outline as it is met. */
static int flood(unsigned char *mask) {
    int count = 0, height = 0, *pending = labels;
    EACH_PIXEL(first, EDGE) {
        if (!mask[first]) continue;
        for (count++, mask[pending[height++] = first] = 0; height;) {
            int at = pending[--height], beside[] = {at - 1, at + 1, at - SIDE, at + SIDE};
            for (int side = 0; side < 4; side++)
                if (mask[beside[side]]) mask[pending[height++] = beside[side]] = 0;
        }
    }
    return count;
}

static void *label(void *unused) {
    for (int frame = 0; frame < FRAMES; frame++) {
        PK_WAIT("handover", pthread_barrier_wait(&handover));
        PK_REGION("label");
        outlines += fast_label ? flood(masks[frame % 2]) : spread(masks[frame % 2]);
    }
    return unused;
}

int main(int count, char **words) {
    for (int word = 1; word < count; word++) {
        if (!strcmp(words[word], "smooth")) fast_smooth = 1;
        else if (!strcmp(words[word], "label")) fast_label = 1;
        else if (*words[word]) return fputs("usage: pipeline [smooth] [label]\n", stderr), 2;
    }
    uint32_t state = 1;
    for (int at = 0; at < PIXELS + FRAMES; at++) film[at] = (state = state * 1664525 + 1013904223) >> 24;

    pthread_t labeller;
    pthread_barrier_init(&handover, NULL, 2);
    if ((errno = pthread_create(&labeller, NULL, label, NULL))) return perror("pipeline"), 1;
    for (int frame = 0; frame < FRAMES; frame++) {
        smooth(film + frame);
        gradient();
        threshold(masks[frame % 2]);
        PK_WAIT("handover", pthread_barrier_wait(&handover));
    }
    pthread_join(labeller, NULL);
    return printf("%ld outlines\n", outlines), 0;
}
