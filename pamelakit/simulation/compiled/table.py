"""One hash table for the stations and for remembered calls. A key is an owner and some values on a stack."""

from pamelakit.simulation.compiled import layout as at
from pamelakit.simulation.compiled.memory import Words, allocate, inlined, native, release
from pamelakit.simulation.compiled.numbers import as_key, stirred


@inlined
def _hashed(m: Words, owner: int, values: int, count: int) -> int:
    code = owner >> 1
    for value in range(values, values + 2 * count, 2):
        n, d = as_key(m[value], m[value + 1])
        code = stirred(code, n, d)
    return code


@inlined
def find(m: Words, owner: int, values: int, count: int) -> int:
    """The address of what is kept under that key, or 0."""
    code = _hashed(m, owner, values, count)
    entry: int = m[m[at.BUCKETS] + (code & m[at.MASK])]
    while entry:
        if m[entry + at.HASH] == code and m[entry + at.OWNER] == owner:
            key, word = entry + at.ENTRY_WORDS, 0
            while word < 2 * count and as_key(m[values + word], m[values + word + 1]) == (
                m[key + word],
                m[key + word + 1],
            ):
                word += 2
            if word == 2 * count:
                return key + word
        entry = m[entry + at.CHAIN]
    return 0


@native
def insert(m: Words, owner: int, values: int, count: int, words: int) -> int:
    """Gives the address of so many zeros."""
    if m[at.ENTRIES] > m[at.MASK] >> 1:
        _widen(m)
    m[at.ENTRIES] += 1
    entry, code = allocate(m, at.ENTRY_WORDS + 2 * count + words), _hashed(m, owner, values, count)
    bucket, key = m[at.BUCKETS] + (code & m[at.MASK]), entry + at.ENTRY_WORDS
    m[entry + at.CHAIN], m[entry + at.HASH], m[entry + at.OWNER], m[entry + at.ARITY] = m[bucket], code, owner, count
    m[bucket] = entry
    for word in range(0, 2 * count, 2):
        m[key + word], m[key + word + 1] = as_key(m[values + word], m[values + word + 1])
    for word in range(key + 2 * count, key + 2 * count + words):
        m[word] = 0
    return key + 2 * count


@native
def _widen(m: Words) -> None:
    old, size = m[at.BUCKETS], m[at.MASK] + 1
    new = m[at.BUCKETS] = allocate(m, 2 * size)
    m[at.MASK] = 2 * size - 1
    for bucket in range(new, new + 2 * size):
        m[bucket] = 0
    for chain in range(old, old + size):
        entry = m[chain]
        while entry:
            following, bucket = m[entry + at.CHAIN], new + (m[entry + at.HASH] & m[at.MASK])
            m[entry + at.CHAIN], m[bucket] = m[bucket], entry
            entry = following
    release(m, old, size)
