/* pamelakit.h: marks regions, locks, barriers and teams of threads for `pamelakit record` and `pamelakit screen`.
 *
 * For C99 and C++ with GCC or Clang on a POSIX system. There is nothing to link, and when no one records, each call is
 * one test. With -std=c99 and the like, include it first. Defining PK_DISABLE compiles the calls away.
 *
 *   pk_begin("solve"); ... pk_end("solve");      or, until the end of the block:  PK_REGION("solve");
 *   PK_LOCK("queue", omp_set_lock(&lock)); ... PK_UNLOCK("queue", omp_unset_lock(&lock));
 *   pk_request("sum"); then inside a critical section: pk_acquire("sum"); ... pk_release("sum");
 *   PK_BARRIER();                                or:  PK_WAIT("phase", pthread_barrier_wait(&barrier));
 *   pk_team team = pk_fork(); then in each thread: pk_start(team); ... pk_finish(team); and last: pk_join(team);
 */
#ifndef PAMELAKIT_H
#define PAMELAKIT_H

#if defined(__STRICT_ANSI__) && !defined(_POSIX_C_SOURCE) && !defined(__APPLE__)
#define _POSIX_C_SOURCE 200809L
#endif
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef _OPENMP
#include <omp.h>
#endif
#ifndef CLOCK_MONOTONIC
#error "Include pamelakit.h before any other header, or compile with -D_POSIX_C_SOURCE=200809L."
#endif

/* Names that end in an underscore are private. These are the kinds of slot in version 2 of the format. */
enum { PK_ENTER_ = 1, PK_LEAVE_, PK_ACQUIRE_ = 10, PK_RELEASE_, PK_MEET_, PK_FORK_, PK_START_, PK_FINISH_, PK_JOIN_ };
enum { PK_NAME_ = 33, PK_TEXT_, PK_RANK_, PK_COST_, PK_THREAD_ = 39, PK_DELAYED_, PK_CPU_CLOCK_ };
/* The words of a file's header, and their number. */
enum { PK_MAGIC_, PK_VERSION_, PK_SIZE_, PK_LOST_, PK_HOST_, PK_PROCESS_, PK_EPOCH_, PK_IS_HELPER_, PK_HEADER_ = 10 };
/* The values of DELAYED slots: a factor is below PK_DELAYS_, and the others are for the thread as a whole. */
enum { PK_DELAYS_ = 64, PK_STALLED_ = PK_DELAYS_, PK_BEGUN_, PK_ENDED_ };
/* A thread's states. */
enum { PK_DELAYING_ = -2, PK_IDLE_, PK_UNOPENED_, PK_RECORDING_ };

/* These sizes are judgements. Larger ones take more memory or time, and smaller ones mean more flushes or more noise. */
enum {
    PK_SEEN_ = 512,             /* the names that a thread remembers having stored */
    PK_LONGEST_ = 4096,         /* the bytes of a name */
    PK_SMALL_ = 1 << 16,        /* the bytes of a helper thread's first window of its file */
    PK_FIRST_ = 1 << 20,        /* those of the first thread's */
    PK_LARGEST_ = 1 << 21,      /* those of any window */
    PK_MARGIN_ = 2048,          /* the words kept spare in a window, for the longest name or a trial */
    PK_DEEPEST_ = 128,          /* the nested regions whose delays are told apart */
    PK_ROUNDS_ = 100,           /* the events in one trial of their cost */
    PK_TRIALS_ = 7,             /* the trials whose median counts */
    PK_SHORTEST_SPIN_ = 1000,   /* in nanoseconds, below which a delay is saved up */
    PK_SHORTEST_SLEEP_ = 200000,
    PK_PREEMPTED_ = 100000      /* the nanoseconds between two readings of the clock that mean a lost core */
};

typedef int64_t pk_team;
typedef struct {
    int64_t kind, name, each, debt, turn, turns, longest; /* `each` and `debt` are picoseconds */
} pk_delay_;
typedef struct {
    volatile int64_t *header, *words;
    size_t at, limit, window, size; /* the first two count words, and the others bytes */
    int state;                      /* one of the states above */
    int spins, delays;
    clockid_t clock;                /* that of its events */
    int64_t depth, since;           /* of the regions that a delayed thread is in; when its own time there last began */
    pk_delay_ *open[PK_DEEPEST_];
    pk_delay_ delay[PK_DELAYS_];
    int64_t seen[PK_SEEN_];
    char path[4096];
} pk_stream_;

/* Weak, so that all translation units share them. */
__attribute__((weak)) __thread pk_stream_ pk_own_;
__attribute__((weak)) int64_t pk_serial_, pk_streams_, pk_arrivals_[PK_DELAYS_];
__attribute__((weak)) pthread_key_t pk_key_;
__attribute__((weak)) pthread_once_t pk_once_ = PTHREAD_ONCE_INIT;

#ifdef __ELF__
/* The recorder of MPI calls has this, if it is loaded. It must not join two polls that have an event between them. */
#ifdef __cplusplus
extern "C"
#endif
void pamelakit_marked_(void) __attribute__((weak, visibility("default")));
#endif

static inline int64_t pk_clock_(clockid_t which) {
    struct timespec now;
    clock_gettime(which, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t pk_now_(const pk_stream_ *s) { return pk_clock_(s->clock); }

static inline int pk_uses_cpu_time_(void) {
    const char *setting = getenv("PAMELAKIT_CPU_TIME");
    return setting && *setting;
}

/* Returns the hash that stands for a name: FNV-1a, cut to 55 bits. */
static inline int64_t pk_id_(const char *prefix, const char *name) {
    uint64_t hash = 0xCBF29CE484222325u;
    for (; *prefix; prefix++) hash = (hash ^ (unsigned char)*prefix) * 0x100000001B3u;
    for (; *name; name++) hash = (hash ^ (unsigned char)*name) * 0x100000001B3u;
    return (int64_t)(hash >> 9);
}

/* Stores a slot. Its kind comes last, so that a crash leaves no half of a record. */
static inline void pk_add_(pk_stream_ *s, int kind, int64_t value, int64_t second) {
    s->words[s->at + 1] = second;
    s->words[s->at] = kind | value << 8;
    s->at += 2;
}

/* Stores a name's text, 15 bytes to a slot. */
static __attribute__((noinline, unused)) void pk_define_(pk_stream_ *s, int64_t id, const char *prefix, const char *name) {
    char text[PK_LONGEST_ + 16] = {0};
    size_t size, done, at = s->at;
    snprintf(text, PK_LONGEST_, "%s%s", prefix, name);
    for (size = strlen(text), done = 0; done < size; done += 15) {
        union { int64_t words[2]; char bytes[16]; } line;
        line.bytes[0] = PK_TEXT_;
        memcpy(line.bytes + 1, text + done, 15);
        s->words[at += 2] = line.words[0];
        s->words[at + 1] = line.words[1];
    }
    pk_add_(s, PK_NAME_, id, (int64_t)size);
    s->at = at + 2;
    s->seen[id % PK_SEEN_] = id;
}

/* Returns a name's id, and stores its text unless that was done lately. */
static inline int64_t pk_name_(pk_stream_ *s, const char *prefix, const char *name) {
    int64_t id = pk_id_(prefix, name);
    if (s->seen[id % PK_SEEN_] != id) pk_define_(s, id, prefix, name);
    return id;
}

/* Adds a window to the file, and returns whether that worked. The zeros are really written, since a full disk would
 * otherwise end the program at a later store. */
static inline int pk_map_(pk_stream_ *s, size_t size) {
    void *memory = MAP_FAILED, *zeros = calloc(size, 1);
    int file = open(s->path, O_RDWR | O_CREAT | O_APPEND, 0666);
    if (file >= 0 && zeros && write(file, zeros, size) == (ssize_t)size)
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)s->size);
    /* The program may need the room that a part of a window took. */
    if (file >= 0 && memory == MAP_FAILED && ftruncate(file, (off_t)s->size)) errno = 0;
    if (file >= 0) close(file);
    free(zeros);
    if (memory == MAP_FAILED) {
        if (s->header) s->header[PK_LOST_] = 1;
        return 0;
    }
    if (s->words != s->header) munmap((void *)(uintptr_t)s->words, s->window);
    s->words = (volatile int64_t *)memset(memory, 0, size); /* which takes the page faults now */
    if (!s->header) s->header = s->words;
    s->at = 0;
    s->limit = size / 8 - PK_MARGIN_;
    s->window = size;
    s->header[PK_SIZE_] = (int64_t)(s->size += size);
    return 1;
}

static inline void pk_event_(int kind, const char *prefix, const char *name, int64_t value);

/* Records a few events where the real ones go, keeps the median cost, and wipes them. */
static inline void pk_measure_(pk_stream_ *s) {
    const char *volatile name = "trial";
    int64_t costs[PK_TRIALS_], start;
    size_t at;
    int trial, i;
    pk_name_(s, "", name);
    for (at = s->at, trial = 0; trial < PK_TRIALS_; trial++) {
        for (start = pk_now_(s), i = 0; i < PK_ROUNDS_; i++) pk_event_(0, "", name, 0);
        start = (pk_now_(s) - start) * 1000 / PK_ROUNDS_;
        for (i = trial; i > 0 && costs[i - 1] > start; i--) costs[i] = costs[i - 1];
        costs[i] = start;
    }
    while (s->at > at) s->words[--s->at] = 0;
    pk_add_(s, PK_COST_, 0, costs[PK_TRIALS_ / 2]);
}

/* Lets a forked process start a file of its own. */
static inline void pk_forget_(void) { memset(&pk_own_, 0, sizeof pk_own_); }

/* Unmaps the file of a thread that has ended. */
static inline void pk_close_(void *stream) {
    pk_stream_ *s = (pk_stream_ *)stream;
    if (!s->header) return;
    if (s->words != s->header) munmap((void *)(uintptr_t)s->words, s->window);
    munmap((void *)(uintptr_t)s->header, s->header[PK_IS_HELPER_] ? PK_SMALL_ : PK_FIRST_);
    pk_forget_();
}

static inline void pk_prepare_(void) {
    pthread_atfork(NULL, NULL, pk_forget_);
    pthread_key_create(&pk_key_, pk_close_);
}

/* Returns the rank that the launcher gave this process, or -1. */
static inline long pk_rank_(void) {
    const char *keys[] = {"PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"}, *rank = NULL;
    int i;
    for (i = 0; i < 4 && !rank; i++) rank = getenv(keys[i]);
    return rank ? atol(rank) : -1;
}

/* Returns a number for this thread that is the same from run to run: OpenMP's, or else on Linux the number of living
 * threads that are older. */
static inline int pk_number_(void) {
    char own[64] = {0};
    struct dirent *entry;
    DIR *tasks;
    int older = 0;
#ifdef _OPENMP
    if (omp_in_parallel()) return omp_get_thread_num();
#endif
    if (readlink("/proc/thread-self", own, sizeof own - 1) < 0 || !(tasks = opendir("/proc/self/task"))) return 0;
    while ((entry = readdir(tasks)) && strcmp(entry->d_name, strrchr(own, '/') + 1)) older += entry->d_name[0] != '.';
    closedir(tasks);
    return older;
}

/* Starts this thread's file if anyone is recording, and returns whether it did. */
static inline int pk_open_(pk_stream_ *s) {
    const char *folder = getenv("PAMELAKIT_RECORDING");
    char host[256] = {0};
    int64_t number;
    if (!folder || !*folder) return 0;
    number = __sync_fetch_and_add(&pk_streams_, 1);
    pthread_once(&pk_once_, pk_prepare_);
    pthread_setspecific(pk_key_, s);
    gethostname(host, sizeof host - 1);
    snprintf(s->path, sizeof s->path, "%.4000s/%llx-%ld-%lld-c%lld.pkt", folder, (unsigned long long)pk_id_("", host),
             (long)getpid(), (long long)pk_clock_(CLOCK_MONOTONIC), (long long)number);
    if (!pk_map_(s, number ? PK_SMALL_ : PK_FIRST_)) return 0;
    s->header[PK_VERSION_] = 2;
    s->header[PK_HOST_] = pk_id_("", host);
    s->header[PK_PROCESS_] = getpid();
    s->header[PK_IS_HELPER_] = number > 0;
    s->header[PK_EPOCH_] = pk_clock_(CLOCK_REALTIME) - pk_clock_(CLOCK_MONOTONIC);
    s->header[PK_MAGIC_] = 0x544B414C454D4150; /* "PAMELAKT" */
    s->at = PK_HEADER_;
    if (s->clock != CLOCK_MONOTONIC) pk_add_(s, PK_CPU_CLOCK_, 0, 0);
    if (pk_rank_() >= 0) pk_add_(s, PK_RANK_, 0, pk_rank_());
    pk_add_(s, PK_THREAD_, 1 + pk_number_(), (int64_t)((uintptr_t)pthread_self() & INT64_MAX));
    return 1;
}

/* Writes the time of the exit into the first slot that pk_plan_ added. */
static inline void pk_ended_(void) {
    pk_stream_ *s = &pk_own_;
    if (s->state == PK_DELAYING_) s->words[s->at - 2 * (size_t)s->delays - 5] = pk_clock_(CLOCK_MONOTONIC);
}

/* Reads a screening's plan, which delays.py describes. Its slots hold the times of the exit and of now, and the
 * nanoseconds injected and stalled. */
static inline void pk_plan_(pk_stream_ *s, char *plan) {
    enum { FACTOR, KIND, NAME, PICOSECONDS, RANK, NUMBER, LABEL, TURNS, THREADS, LONGEST, FIELDS };
    int64_t value[FIELDS], rank = pk_rank_() < 0 ? 0 : pk_rank_(), number = pk_number_();
    int i;
    pk_add_(s, PK_DELAYED_, PK_ENDED_, 0);
    if (pk_rank_() >= 0 && !s->header[PK_IS_HELPER_]) atexit(pk_ended_);
    pk_add_(s, PK_DELAYED_, PK_BEGUN_, pk_clock_(CLOCK_MONOTONIC));
    for (s->spins = (int)strtol(plan, &plan, 10); *plan;) {
        pk_delay_ *delay;
        for (i = 0; i < FIELDS; i++) value[i] = strtoll(plan, &plan, 10);
        if (value[TURNS] < 1 || value[FACTOR] < 0 || value[FACTOR] > s->delays || value[FACTOR] >= PK_DELAYS_) break;
        if (value[FACTOR] == s->delays) pk_add_(s, PK_DELAYED_, s->delays++, 0);
        if (value[RANK] >= 0 && (value[RANK] != rank || value[NUMBER] != number)) continue;
        delay = &s->delay[value[FACTOR]];
        delay->kind = value[KIND];
        delay->name = value[NAME];
        delay->each = value[PICOSECONDS] * value[TURNS];
        delay->turns = value[TURNS];
        delay->turn = -1 - rank * value[THREADS];
        delay->longest = value[LONGEST];
    }
    pk_add_(s, PK_DELAYED_, PK_STALLED_, 0);
    s->state = PK_DELAYING_;
}

/* Spins or sleeps for a delay's debt, if there is enough of it. */
static inline void pk_pay_(pk_stream_ *s, pk_delay_ *delay) {
    int64_t paid = 0, last, now;
    if (delay->debt / 1000 < (s->spins ? PK_SHORTEST_SPIN_ : PK_SHORTEST_SLEEP_)) return;
    for (last = pk_clock_(CLOCK_MONOTONIC); paid < delay->debt / 1000; last = now) {
        int saved = errno;
        int64_t left = delay->debt / 1000 - paid;
        struct timespec nap = {(time_t)(left / 1000000000), (long)(left % 1000000000)};
        if (!s->spins) nanosleep(&nap, NULL);
        errno = saved;
        now = pk_clock_(CLOCK_MONOTONIC);
        if (!s->spins || now - last < PK_PREEMPTED_) paid += now - last;
        else s->words[s->at - 1] += now - last; /* time that it was not running is no work */
    }
    delay->debt -= 1000 * paid;
    s->words[s->at - 2 * (size_t)(s->delay + s->delays - delay) - 1] += paid;
}

/* Returns the delay that grows with the time in the innermost region, if it has one. */
static inline pk_delay_ *pk_timed_(pk_stream_ *s) { return s->depth > 0 ? s->open[(s->depth - 1) % PK_DEEPEST_] : NULL; }

/* Injects the delays that an event is due, in a run of a screening. */
static __attribute__((noinline, unused)) void pk_perturb_(pk_stream_ *s, int kind, int64_t name) {
    pk_delay_ *delay = pk_timed_(s);
    int row = 0;
    if (delay) {
        int64_t own = pk_clock_(CLOCK_MONOTONIC) - s->since;
        delay->debt += (int64_t)((double)(own < delay->longest ? own : delay->longest) * (double)delay->each / 1000);
        if (kind == PK_LEAVE_) pk_pay_(s, delay);
    }
    while (row < s->delays && (s->delay[row].name != name || s->delay[row].kind != kind)) row++;
    delay = row < s->delays ? &s->delay[row] : NULL;
    if (delay && !delay->longest) {
        if (delay->turn < 0) delay->turn = __sync_fetch_and_add(&pk_arrivals_[row], 1) - 1 - delay->turn;
        delay->turn++;
        if (delay->turn >= delay->turns) delay->turn %= delay->turns;
        if (delay->turn == 0) {
            delay->debt += delay->each;
            pk_pay_(s, delay);
        }
    }
    if (kind == PK_ENTER_) s->open[s->depth++ % PK_DEEPEST_] = delay && delay->longest ? delay : NULL;
    if (kind == PK_LEAVE_ && s->depth > 0) s->depth--;
    if (pk_timed_(s)) s->since = pk_clock_(CLOCK_MONOTONIC);
}

/* Returns whether the run may have begun before this file was opened. In an MPI program it begins with MPI_Init, for
 * which the recorder of MPI calls has a file of its own. */
static inline int pk_opens_late_(const pk_stream_ *s) {
#ifndef PK_RECORDS_MPI_
    if (pk_rank_() >= 0) return 1;
#endif
    return s->header[PK_IS_HELPER_] != 0;
}

/* Opens the file, or lengthens it by a window that holds at least so many words. Within the run, that is a flush. */
static __attribute__((noinline, unused)) void pk_grow_(pk_stream_ *s, size_t words) {
    int saved = errno, is_new = s->state == PK_UNOPENED_, has_room;
    int64_t start, flush;
    size_t window = s->window < PK_LARGEST_ ? 2 * s->window : (size_t)PK_LARGEST_;
    if (is_new) s->clock = pk_uses_cpu_time_() ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
    start = pk_now_(s);
    while (!is_new && window / 8 < words + 2 * PK_MARGIN_) window *= 2;
    has_room = is_new ? pk_open_(s) : pk_map_(s, window);
    s->state = has_room ? PK_RECORDING_ : PK_IDLE_;
    if (s->state == PK_RECORDING_ && getenv("PAMELAKIT_DELAYS")) pk_plan_(s, getenv("PAMELAKIT_DELAYS"));
    if (s->state == PK_RECORDING_) {
        pk_measure_(s);
        if (!is_new || pk_opens_late_(s)) {
            flush = pk_name_(s, "", "trace buffer flush");
            pk_add_(s, PK_ENTER_, flush, start);
            pk_add_(s, PK_LEAVE_, flush, pk_now_(s));
        }
    }
    errno = saved;
}

/* Records an event, or injects its delay. Its value is the id of its name, if it has one. */
static inline void pk_event_(int kind, const char *prefix, const char *name, int64_t value) {
#ifndef PK_DISABLE
    pk_stream_ *s = &pk_own_;
    if (s->state == PK_IDLE_) return;
    if (s->at >= s->limit) pk_grow_(s, 0);
    if (s->state == PK_DELAYING_ && kind <= PK_ACQUIRE_) pk_perturb_(s, kind, kind == PK_LEAVE_ ? 0 : pk_id_(prefix, name));
    if (s->state != PK_RECORDING_) return;
#ifdef __ELF__
    if (pamelakit_marked_) pamelakit_marked_();
#endif
    if (name) value = pk_name_(s, prefix, name);
    pk_add_(s, kind, value, pk_now_(s));
#else
    (void)kind, (void)prefix, (void)name, (void)value;
#endif
}

static inline void pk_begin(const char *name) { pk_event_(PK_ENTER_, "", name, 0); }
static inline void pk_end(const char *name) { pk_event_(PK_LEAVE_, "", name, 0); }

/* Within a process, one name stands for one lock. */
static inline void pk_request(const char *lock) { pk_event_(PK_ENTER_, "lock ", lock, 0); }
static inline void pk_acquire(const char *lock) {
    pk_event_(PK_ACQUIRE_, "", lock, 0);
    pk_event_(PK_LEAVE_, "lock ", lock, 0);
}
static inline void pk_release(const char *lock) { pk_event_(PK_RELEASE_, "", lock, 0); }

static inline pk_team pk_fork(void) {
    pk_team team = ((pk_team)1 << 40) + __sync_fetch_and_add(&pk_serial_, 1);
    pk_event_(PK_FORK_, "", NULL, team);
    return team;
}
static inline void pk_start(pk_team team) { pk_event_(PK_START_, "", NULL, team); }
static inline void pk_finish(pk_team team) { pk_event_(PK_FINISH_, "", NULL, team); }
static inline void pk_join(pk_team team) { pk_event_(PK_JOIN_, "", NULL, team); }

static inline void pk_arrive_(const char *prefix, const char *name) { pk_event_(PK_ENTER_, prefix, name, 0); }
static inline void pk_depart_(const char *prefix, const char *name) {
    pk_event_(PK_MEET_, prefix, name, 0);
    pk_event_(PK_LEAVE_, prefix, name, 0);
}
/* A scope keeps its name's id, since the text may be gone by its end. */
static inline int64_t pk_scope_(const char *name) {
    pk_begin(name);
    return pk_own_.state == PK_RECORDING_ ? pk_id_("", name) : 0;
}
static inline void pk_unscope_(const int64_t *id) { pk_event_(PK_LEAVE_, "", NULL, *id); }

#define PK_PASTE_(a, b) a##b
#define PK_UNIQUE_(a, b) PK_PASTE_(a, b)
#define PK_REGION(name) \
    const int64_t PK_UNIQUE_(pk_region_, __COUNTER__) __attribute__((cleanup(pk_unscope_), unused)) = pk_scope_(name)
#define PK_LOCK(lock, take) do { pk_request(lock); take; pk_acquire(lock); } while (0)
#define PK_UNLOCK(lock, give) do { pk_release(lock); give; } while (0)
#define PK_WAIT(name, wait) do { pk_arrive_("barrier ", name); wait; pk_depart_("barrier ", name); } while (0)
#ifdef _OPENMP
#define PK_BARRIER() do { pk_arrive_("", "barrier"); _Pragma("omp barrier") pk_depart_("", "barrier"); } while (0)
#else
#define PK_BARRIER() ((void)0)
#endif

#endif
