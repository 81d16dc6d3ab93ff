/* What the recorder's files share. They are built with the mpicc of the program's MPI, and interface.h says how they
 * are called. The slots that they write are those of traces/formats/slots.py, into a stream of pamelakit.h.
 *
 * A wrapper calls PMPI_NAME as any profiling library does. The loader stands in for that name too, and passes it on.
 */
#ifndef PAMELAKIT_RECORDER_H
#define PAMELAKIT_RECORDER_H

#define _GNU_SOURCE
#include <mpi.h>

#define PK_RECORDS_MPI_ /* Its first file opens before MPI_Init, and so outside the run. */
#include "../../include/pamelakit.h"
#include "../interface.h"

/* The kinds of slot that pamelakit.h has no need of. */
enum { MARK = 4, SEND, COMPLETE, CANCEL, RECEIVE, COLLECTIVE, DATA = 32, NOTE = 37, CALLER = 42, OTHER_THREADS };
enum { CORES = 45, SCHEDULING };
enum { NON_BLOCKING = 1, SYNCHRONOUS = 2 }; /* a send's flags */
enum { NO_SLOT = 0, NO_RANK = -1, UNKNOWN_SIZE = -1 };
enum { SLOTS_PER_TRANSFER = 3 }; /* the most that its start or its end writes */

/* These are numbered as `Operation` is in traces/events/calls.py. */
typedef enum {
    OTHER, BARRIER, BCAST, SCATTER, SCATTERV, REDUCE, GATHER, GATHERV, ALLREDUCE, ALLGATHER, ALLGATHERV,
    ALLTOALL, ALLTOALLV, ALLTOALLW, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK, SCAN, EXSCAN
} Operation;

/* The wrappers that take counts are compiled twice. large_counts.c gives these their other meanings. */
#ifndef SIZED
#define SIZED(name) name
typedef int Count;
typedef int Displacement;
#endif
#define WRAPPER(name, ...) EXPORTED int record_##name(Call *call, __VA_ARGS__)
#define SIZED_WRAPPER(name, ...) EXPORTED int SIZED(record_##name)(Call *call, __VA_ARGS__)
#define LIST(...) __VA_ARGS__

/* The ways in which a collective takes its buffers: with one count for all blocks, or with a count for each. */
#define OUT_BLOCK const void *out, Count out_count, MPI_Datatype out_type
#define OUT_BLOCK_ARGUMENTS out, out_count, out_type
#define IN_BLOCK void *in, Count in_count, MPI_Datatype in_type
#define IN_BLOCK_ARGUMENTS in, in_count, in_type
#define OUT_BLOCKS const void *out, const Count *out_counts, const Displacement *out_places, MPI_Datatype out_type
#define OUT_BLOCKS_ARGUMENTS out, out_counts, out_places, out_type
#define IN_BLOCKS void *in, const Count *in_counts, const Displacement *in_places, MPI_Datatype in_type
#define IN_BLOCKS_ARGUMENTS in, in_counts, in_places, in_type
#define TYPED_BLOCKS(Place)                                                                           \
    const void *out, const Count *out_counts, const Place *out_places, const MPI_Datatype *out_types, \
        void *in, const Count *in_counts, const Place *in_places, const MPI_Datatype *in_types
#define TYPED_BLOCKS_ARGUMENTS out, out_counts, out_places, out_types, in, in_counts, in_places, in_types

static inline int64_t bytes_of(int64_t count, MPI_Datatype type) {
    MPI_Count size = 0;
    if (count > 0) PMPI_Type_size_x(type, &size); /* With no items, the type need not be valid. */
    return count * size;
}

/* calls.c */
extern bool uses_cpu_time;
bool succeeded(Call *call, int error);
void reserve_slots(Call *call, size_t slots);
int64_t add_slot(const Call *call, int kind, int64_t value, int64_t second);
void note_once(const Call *call, const char *text);

/* callers.c */
typedef struct Caller {
    void *address;
    char *name;
    int64_t id;
    struct Caller *next;
} Caller;

const Caller *caller_of(const Call *call);

/* communicators.c */
typedef struct {
    int64_t id;       /* It is the same for all members. */
    const int *peers; /* the world's rank of each process that can be sent to, which is negative outside the world */
    int size;         /* how many of those there are */
    int member;       /* this process's rank, or NO_RANK if the communicator lies between two groups */
    int64_t children; /* how many communicators and persistent collectives were made from it */
} Communicator;

Communicator *communicator_of(MPI_Comm comm);
int64_t mixed(int64_t hash, int64_t value);

/* transfers.c */
typedef struct {
    const int *peers;
    int64_t communicator;
    int peer_count;
    enum { NOTHING, SENDING, RECEIVING, RECEIVING_AS_ASKED, TAKING_PART } role;
    int peer;            /* the destination, the source or the root, as a rank in the communicator */
    int tag;
    int flags;           /* of a send */
    int member;          /* of a collective */
    Operation operation;
    int64_t bytes;
    void *stream;        /* that of the thread that started it */
    int64_t slot;        /* where it was started there */
} Transfer;

Transfer sending(MPI_Comm comm, int destination, int tag, int flags);
Transfer receiving(MPI_Comm comm, int source);
Transfer taking_part(const Communicator *group, Operation operation, int root, int64_t bytes);
void start_transfer(const Call *call, Transfer *transfer);
void finish_transfer(const Call *call, const Transfer *transfer, const MPI_Status *status);
void record_blocking(const Call *call, Transfer transfer, const MPI_Status *status);

/* requests.c */
void start_request(Call *call, const MPI_Request *request, Transfer *transfers, int count);
void keep_persistent(const MPI_Request *request, const Transfer *transfers, int count);
void start_persistent(Call *call, MPI_Request handle);
void finish_request(Call *call, MPI_Request handle, const MPI_Request *place, const MPI_Status *status);
void forget_request(MPI_Request handle, const MPI_Request *place);
bool is_under_way(MPI_Request handle);

/* neighbourhoods.c */
typedef struct {
    int sources;      /* how many of `transfers` are receives, which come first */
    int count;
    Transfer *transfers;
} Neighbourhood;

Neighbourhood neighbourhood_of(MPI_Comm comm);
void record_neighbourhood(Call *call, Neighbourhood around, const MPI_Request *request, bool is_persistent);

/* sleeping.c */
typedef struct {
    int64_t began; /* These are times of the monotonic clock. */
    int64_t woke;
} Waiting;

void set_longest_nap(int ranks);
Waiting start_waiting(void);
bool nap_if_due(Waiting *waiting);
int sleep_until_done(int error, MPI_Request *request, MPI_Status *status);
void sleep_until_all_arrive(MPI_Comm comm);

/* Repeats a test, with naps, until it fails or `is_done` holds. */
#define SLEEP_UNTIL(is_done, error, test) \
    for (Waiting waiting = start_waiting(); (error = (test)) == MPI_SUCCESS && !(is_done);) nap_if_due(&waiting)

/* screening.c */
void delay_before(const Call *call);
void delay_after(void);

#endif
