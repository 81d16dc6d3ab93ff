"""Version 2 of the recorder's format, which the C code writes too.

Each file belongs to one thread, and holds little-endian 64-bit words. After the header come slots of two words. The
first word has a kind in its lowest byte, and a value above that. The second has a time in nanoseconds, or another
value. A name's text is stored once, and everywhere else the name is a 55-bit hash.

A record that a crash left half written lacks its kind or its last DATA slot, and is passed over.
"""

MAGIC = b"PAMELAKT"
VERSION = 2
SUFFIX = ".pkt"
ENDING = "ending.txt"  # beside the files: how the program failed, or nothing
# That file ends with this if a thread had no room to start. Stored recordings hold it, so it must not change.
THREADS_LOST = "The disk was full, so some ranks or threads are missing."

# The words of the header. The first two are MAGIC and VERSION.
SIZE = 2  # the file's length in bytes
LOST = 3  # whether records were lost
HOST = 4  # a hash of the host
PROCESS = 5  # the process id
EPOCH = 6  # the time of day less the monotonic clock, in nanoseconds
IS_HELPER = 7  # whether this is a helper thread
BOOKKEEPING = 8  # the nanoseconds of any MPI bookkeeping that is not stamped call by call
CALLS = 9  # the number of calls
HEADER_WORDS = 10

# Slots with a time. DATA slots follow those that need more than one value.
ENTER, LEAVE, ENTER_FUNCTION, MARK, SEND, COMPLETE, CANCEL, RECEIVE, COLLECTIVE = range(1, 10)
ACQUIRE, RELEASE, MEET, FORK, START, FINISH, JOIN = range(10, 17)

# Slots with none. TEXT slots follow a NAME, with 15 bytes each.
DATA, NAME, TEXT, RANK, COST, NOTE, LABEL, THREAD, DELAYED = range(32, 41)
# Version 2 added the kinds below, and a second DATA slot that a SEND may have, with its size.
CPU_CLOCK = 41  # The file's times are the thread's CPU time.
CALLER = 42  # Its value names the function that made the next compiled call.
OTHER_THREADS = 43  # Its second word has the nanoseconds of CPU time that the process's other threads used.
SLEPT = 44  # The thread slept between its last poll and the next event.
CORES = 45  # Its second word has a bit for each of 64 cores that the rank may use, and its value says which 64.
# A rank has one of these as MPI starts and one as it ends, and their difference counts. The value is the nanoseconds
# that the thread has waited for a core, and the second word those in which it neither ran nor waited for one.
SCHEDULING = 46
CPU_AROUND_SLEEP = 200_000  # A judgement of the most nanoseconds that a loop of sleeps and polls uses in each round.
# Values of DELAYED slots that are for no one delay: the time with no core, that of the first mark, and a rank's exit.
STALLED, BEGUN, ENDED = range(64, 67)

IN_PYTHON = 0  # as a THREAD's value. In C it is one more than the thread's number.
# The two lowest bits of a SEND's value, below its peer.
NON_BLOCKING = 1
SYNCHRONOUS = 2
# A COST's value says what a trial was of, and its second word has the picoseconds that each event added.
OF_BLOCK, OF_FUNCTION, OF_CALL, OF_EMPTY_BLOCK, OF_EMPTY_FUNCTION, OF_COLLECTIVE = range(6)
OF_EXCHANGE = 6  # two calls that each start a request, and one that waits for a list of both
OF_BLOCKING_RECEIVE = 7
WARM_ENTRY = 8  # added to those of calls, for the picoseconds of stamped bookkeeping before one kind of call
UNTRACED = 16  # added to those, for the picoseconds of the trial's own code
SPEED_PROBE = 29  # such a COST has the nanoseconds that a fixed piece of work took
INTERRUPTED = 30  # such a COST has the millionths that interrupts added to a short sample of running time
WAITED_FOR_CORE = 31  # such a COST has the nanoseconds that the thread has waited since the last one, outside flushes
BOOKKEEPING_BEGAN = 32  # such a COST has a time instead. From then until the next slot, only the recorder ran.


def name_id(text: bytes) -> int:
    """Return a name's FNV-1a hash, cut to 55 bits. It needs no table that threads and processes would have to share."""
    value = 0xCBF29CE484222325
    for byte in text:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value >> 9
