"""All of a run's state is one array of 64-bit words. These are the places in it, and the codes that it holds.

A value is two words. The second is a denominator, or else FLOAT, THING, or a ticket for a number that Python keeps.
With a ticket the first word is the nearest float, and an even ticket says that it is equal.
"""

FLOAT, THING, FIRST_TICKET = 0, -1, -2  # a THING is a station's address, or 0 for no value; tickets count down
SMALL = 2**53  # numerators and denominators are below this, so that one division rounds them rightly

# The start of the array. Address 0 means none.
(TOP, SIZE, ROOM, NOW, FINISHED, CURRENT, SCHEDULED, STEPS_LEFT, LIVE, REHEARSED) = range(1, 11)
(DRAWS, HELD, HELD_AT_ZERO, REMEMBERED, BUCKETS, MASK, ENTRIES, CACHE, MARKS, MARKS_END) = range(12, 22)
(EVENTS, RESOURCES, READY, STATIONS, AGENDA, STALE, FREE, HEADER_WORDS) = 22, 23, 24, 26, 28, 31, 32, 160

FIRST, LAST = range(2)  # of a list, whose members point to the NEXT
ITEMS, COUNT, CAPACITY = range(3)  # of a heap, whose items are a time, a number that breaks ties, and a process

# A process, whose stack follows it until that outgrows the room. A frame has locals, a link, and then operands.
(NEXT, COUNTER, SP, FP, STREAM, LIMIT, DEPTH, BASE, PARENT, KEY, BORN, RUNNING, WORDS, _, PROCESS_WORDS) = range(15)
TIMER_OF, TIMER_WORDS = 2, 4  # a timer passes for a process whose COUNTER is 0

# An entry of the hash table. Its key's values follow, and then a remembered value or a station.
CHAIN, HASH, OWNER, ARITY, ENTRY_WORDS = range(5)

# A station. USERS also counts a channel's tokens, and says whether a condition is signalled.
(USERS, WAITING, _, SERVERS, VISITS, BUSY, WAITED, UNTIL, ENTRY, SERVICE, TIMER, ENDS) = range(1, 13)
SIGNAL, QUEUE, SHARED = range(3)
SIGNAL_WORDS, SHARED_WORDS = ENTRY + 1, ENDS + 3

START, LOCAL_WORDS, FRAME_WORDS, LEAST_STEPS, IS_PURE, ARGUMENTS, ROUTINE_WORDS = range(7)
INSTRUCTION_WORDS, MARK_WORDS, CACHE_WORDS, CACHE_ENTRIES = 4, 4, 8, 2**14

# Instructions that the bytecode has as one, numbered after its own.
SEND, RECV, WAIT, RAISE = range(25, 29)

# Functions, as lowering.py names them.
(ADD, MULTIPLY, DIV, MOD, EQ, NE, LT, LE, GT, GE, MIN, MAX, LARGER, POWER, GCD) = range(1, 16)
(NEGATE, INVERT, ABS, FLOOR, CEIL, OR_ZERO, SQRT, EXP, LOG, LOG2) = range(16, 26)
EXPONENTIAL, UNIFORM, BERNOULLI, ERLANG, NORMAL, LOGNORMAL = range(6)

# Why a process stops. From SUSPECT on, it is just past the instruction that Python must see to.
(DONE, PAUSED, SHORT, BLOCKED, ENDED, SUSPECT, HARD_APPLY, HARD_DRAW, WIDE_RANGE) = range(9)
(NEGATIVE_TIME, BAD_SERVERS, SERVER_CONFLICT, TOO_DEEP, TOO_LONG, TOO_MANY) = range(9, 15)
NEGATIVE_ON_AVERAGE, NEGATIVE_AMOUNT = range(15, 17)
