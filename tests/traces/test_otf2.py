"""Archives are written by the format's own library, and its reader says what they hold."""

import random
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import pamelakit as pk
from pamelakit.traces.building import nesting
from pamelakit.traces.events import arrays
from tests.helpers.examples import refused
from tests.helpers.planted_runs import assert_causal

otf2, _otf2 = map(pytest.importorskip, ("otf2", "_otf2"))  # they have no wheels for later Pythons
MPI, OPENMP = otf2.Paradigm.MPI, otf2.Paradigm.OPENMP


@contextmanager
def archive(folder, ranks=2, threads=1, **options):
    """A tick is a second. The processes are defined in reverse order of rank."""
    with otf2.writer.open(str(folder), archive_name="any name", timer_resolution=1, **options) as trace:
        define = trace.definitions
        node = define.system_tree_node("node")
        groups = [define.location_group(f"process {n}", system_tree_parent=node) for n in range(ranks)][::-1]
        places = [[define.location(f"t{n}", group=group) for n in range(threads)] for group in groups]
        masters = [each[0] for each in places]
        define.group("all", group_type=otf2.GroupType.COMM_LOCATIONS, paradigm=MPI, members=masters)

        def comm(name, *members):
            kind = otf2.GroupType.COMM_GROUP if members else otf2.GroupType.COMM_SELF
            return define.comm(
                name, define.group(name, group_type=kind, paradigm=MPI, members=[masters[m] for m in members])
            )

        @contextmanager
        def call(writer, name, start, end, **how):
            region = define.region(name, **how)
            writer.enter(start, region)
            yield writer
            writer.leave(end, region)

        writers = [trace.event_writer_from_location(place) for each in places for place in each]
        world = comm("world", *range(ranks))
        yield SimpleNamespace(define=define, w=writers, world=world, comm=comm, call=call, places=places, trace=trace)


def rows(table, *columns):
    return list(table[list(columns)].itertuples(index=False, name=None))


def random_archive(folder, seed, count, start=0):
    """Long enough for several chunks, with bytes that look like timestamps, and records that we pass over."""
    chance = np.random.default_rng(seed)
    with archive(folder, chunk_size_events=2**18) as a:
        regions = [a.define.region(f"r{n}") for n in range(300)]
        note, level = (
            a.define.attribute("note", type=otf2.Type.UINT64),
            a.define.parameter("p", otf2.ParameterType.INT64),
        )
        for writer in a.w:
            now, stack = start, []
            writer.program_begin(now, "program", [f"argument {n}" for n in range(200)])
            for choice, gap, name in chance.integers((10, 1300, 300), size=(count, 3)).tolist():
                now += gap * (gap % 3)
                if choice == 0:
                    writer.parameter_int(now, level, 0x0505050505050505)
                elif choice < 5 or not stack:
                    stack.append(regions[name if gap % 2 else 5])
                    writer.enter(now, stack[-1], attributes={note: 5} if choice == 1 else None)
                else:
                    writer.leave(now, stack.pop())
            while stack:
                writer.leave(now, stack.pop())
    return folder / "any name.otf2"


def as_the_library_reads(anchor):
    regions, stacks, first = {}, {}, None
    with otf2.reader.open(str(anchor)) as reader:
        for location, event in reader.events:
            first = event.time if first is None else first
            stack = stacks.setdefault(location.group.name, [])
            if isinstance(event, otf2.events.Enter):
                stack.append([event.region.name, event.time - first, None, len(stack)])
                regions.setdefault(location.group.name, []).append(stack[-1])
            elif isinstance(event, otf2.events.Leave):
                stack.pop()[2] = event.time - first
    return [tuple(row) for name in sorted(regions, reverse=True) for row in regions[name]]


@pytest.mark.parametrize(
    ("count", "start"),
    [
        (50, 0),
        (2500, 0),
        pytest.param(40_000, 0, marks=pytest.mark.slow),
        pytest.param(30_000, 2**62 + 0x050505, marks=pytest.mark.slow),
    ],
)
def test_regions_are_those_that_the_library_reads(tmp_path, count, start):
    anchor = random_archive(tmp_path, count, count, start)
    trace = pk.read_trace(anchor)
    assert rows(trace.regions, "region", "start", "end", "depth") == as_the_library_reads(anchor)
    assert trace.notes == ()


def test_local_mappings_and_clock_offsets_are_applied_as_by_the_library(tmp_path):
    with archive(tmp_path) as a:
        for writer in a.w:
            for number in range(9):
                with a.call(writer, f"r{number % 3}", 1000 * number + 5000, 1000 * number + 5700):
                    pass
        local = _otf2.Archive_GetDefWriter(a.trace.handle, a.places[1][0]._ref)
        for ticks, offset in ((6000, -300), (8000, -100), (11_000, -160)):
            _otf2.DefWriter_WriteClockOffset(local, ticks, offset, 0.0)
        mapping = _otf2.IdMap_Create(_otf2.ID_MAP_SPARSE, 2)
        for pair in ((0, 2), (2, 0)):
            _otf2.IdMap_AddIdPair(mapping, *pair)
        _otf2.DefWriter_WriteMappingTable(local, _otf2.MAPPING_REGION, mapping)
    regions = pk.read_trace(tmp_path).regions
    assert rows(regions, "region", "start", "end", "depth") == as_the_library_reads(tmp_path / "any name.otf2")
    assert rows(regions, "region", "start")[::9] == [("r0", 400), ("r2", 0)]


def test_messages_match_by_communicator_tag_and_order_of_posting(tmp_path):
    with archive(tmp_path, 3) as a:
        (zero, _, two), backwards, alone = a.w, a.comm("backwards", 2, 0), a.comm("self")
        for time, (peer, comm, tag, size) in enumerate(
            [(2, a.world, 1, 10), (2, a.world, 1, 20), (0, backwards, 1, 30)]
        ):
            zero.mpi_isend(time, peer, comm, tag, size, time)
        zero.mpi_isend(3, 2, a.world, 1, 99, 7)
        zero.mpi_request_cancelled(4, 7)
        zero.mpi_isend_complete(20, 1)
        with a.call(zero, "MPI_Send", 21, 22):
            zero.mpi_send(21, 2, a.world, 2, 40)
        zero.mpi_send(23, 2**32 - 1, a.world, 2, 0)
        zero.mpi_send(23, 1, a.world, 5, 1)
        two.mpi_irecv_request(5, 1)
        two.mpi_irecv_request(6, 2)
        two.mpi_recv(7, 1, backwards, 1, 30)
        two.mpi_irecv(8, 0, a.world, 1, 20, 2)
        two.mpi_irecv(9, 0, a.world, 1, 10, 1)
        two.mpi_irecv_request(10, 1)
        two.mpi_irecv(24, 0, a.world, 2, 40, 1)
        two.mpi_send(25, 0, alone, 0, 50)
        two.mpi_recv(26, 0, alone, 0, 50)
    trace = pk.read_trace(tmp_path)
    assert rows(
        trace.messages.fillna(-1), "sender", "receiver", "bytes", "sent", "posted", "received", "completed"
    ) == [
        (0, 2, 10, 0, 5, 9, -1),
        (0, 2, 20, 1, 6, 8, 20),
        (0, 2, 30, 2, 7, 7, -1),
        (0, 2, 40, 21, 10, 24, 22),
        (2, 2, 50, 25, 26, 26, -1),
    ]
    assert len(trace.locations) == 3
    assert [note[:34] for note in trace.notes] == ["1 send has no matching receive. Un"]


def test_collectives_with_their_roots_and_a_clock_an_hour_out(tmp_path):
    with archive(tmp_path, 3) as a:
        pair, op = a.comm("pair", 2, 0), otf2.CollectiveOp
        for rank, writer in enumerate(a.w):
            now = 3600 * (rank == 1)
            writer.mpi_collective_begin(now + rank)
            writer.mpi_collective_end(now + 3, op.BARRIER, a.world, 2**32 - 1, 0, 0)
            writer.non_blocking_collective_request(now + 4, 9)
            if rank != 1:
                writer.mpi_collective_begin(now + 5)
                writer.mpi_collective_end(now + 6, op.BCAST, pair, 0, 8, 4)
            writer.non_blocking_collective_complete(now + 7 + rank, op.ALLREDUCE, a.world, 2**32 - 1, 8, 8, 9)
    trace = pk.read_trace(tmp_path)
    assert rows(trace.collectives, "operation", "location", "is_root", "start", "end") == [
        *[("barrier", rank, False, rank, 3) for rank in range(3)],
        *[("allreduce", rank, False, 4, 7 + rank) for rank in range(3)],
        ("bcast", 2, True, 5, 6),
        ("bcast", 0, False, 5, 6),
    ]


def test_openmp_teams_barriers_and_locks(tmp_path):
    with archive(tmp_path, 1, 2) as a:
        everyone = a.define.group(
            "threads", group_type=otf2.GroupType.COMM_LOCATIONS, paradigm=OPENMP, members=a.places[0]
        )
        team = a.define.comm("team", everyone)
        for now in (0, 100):
            a.w[0].thread_fork(now, OPENMP, 2)
            for thread, writer in enumerate(a.w):
                writer.thread_team_begin(now + 1 + thread, team)
                with a.call(writer, "!$omp critical @a.c:3", now + 3, now + 14 + 10 * thread):
                    writer.thread_acquire_lock(now + 4 + 10 * thread, OPENMP, 7, thread)
                    writer.thread_release_lock(now + 13 + 10 * thread, OPENMP, 7, thread)
                with a.call(
                    writer, "wait", now + 15 + 10 * thread, now + 30, region_role=otf2.RegionRole.IMPLICIT_BARRIER
                ):
                    pass
                writer.thread_team_end(now + 31, team)
            a.w[0].thread_join(now + 32, OPENMP)
    trace = pk.read_trace(tmp_path)
    assert rows(trace.locations, "rank", "thread") == [(0, 0), (0, 1)]
    assert rows(trace.locks, "location", "requested", "acquired", "released")[:2] == [(0, 3, 4, 13), (1, 3, 14, 23)]
    assert rows(trace.collectives, "instance", "start", "end") == [
        (0, 15, 30),
        (0, 25, 30),
        (1, 115, 130),
        (1, 125, 130),
    ]
    assert sorted(rows(trace.links, "start", "end", "kind", "source"))[:2] == [(0, 2, "fork", 0), (31, 32, "join", 1)]


def test_pthreads_as_eztrace_writes_them_and_a_flush(tmp_path):
    with archive(tmp_path, 1, 3) as a:
        address = a.define.attribute("mutex", type=otf2.Type.UINT64)
        with a.call(a.w[0], "pthread_join", 0, 41):
            pass
        a.w[0].buffer_flush(41, 50)
        for thread, writer in enumerate(a.w[1:]):
            times = [1, 2 + 10 * thread, 11 + 10 * thread, 12 + 10 * thread, 25 + thread, 30]
            for index, name in enumerate(("mutex_lock", "mutex_unlock", "barrier_wait")):
                writer.enter(times[2 * index], a.define.region(f"pthread_{name}"), attributes={address: 0xABC})
                writer.leave(times[2 * index + 1], a.define.region(f"pthread_{name}"))
            writer.thread_end(39 + thread, a.world, thread)
    trace = pk.read_trace(tmp_path)
    assert rows(trace.locks, "lock", "requested", "acquired", "released") == [
        ("mutex 0xabc", 1, 2, 11),
        ("mutex 0xabc", 1, 12, 21),
    ]
    assert rows(trace.collectives, "instance", "location") == [(0, 1), (0, 2)]
    assert rows(trace.links, "source", "target", "start", "end") == [(2, 0, 40, 41)]
    assert (trace.duration, trace.compensate(0).duration) == (50, 41)


def test_what_is_missing_or_not_read_is_noted(tmp_path):
    with archive(tmp_path, 2, 2) as a:
        counter = a.define.metric("cycles", unit="#")
        a.w[1].metric(0, counter, 1.0)
        with a.call(a.w[0], "MPI_Sendrecv", 1, 2):
            a.w[0].measurement_on_off(1, otf2.MeasurementMode.OFF)
        a.w[2].enter(1, a.define.region("open"))
        a.w[2].leave(5, a.define.region("never entered"))
    trace = pk.read_trace(tmp_path)
    assert rows(trace.locations, "rank", "name") == [(0, "t0"), (1, "t0"), (1, "t1")]
    assert rows(trace.regions, "region", "start", "end") == [
        ("MPI_Sendrecv", 0, 1),
        ("(not recorded)", 0, 1),
        ("open", 0, 4),
    ]
    for note, words in zip(trace.notes, ("switched off", "unclosed", "unmatched exit", "MPI_Sendrecv"), strict=True):
        assert words in note


@pytest.mark.parametrize("has_own_region", [False, True])
def test_time_with_the_recording_off_is_no_region_s_own(tmp_path, has_own_region):
    with archive(tmp_path, 2, 3) as a:
        main, silent, busy, other_rank = a.w[:4]
        with a.call(main, "main", 0, 100):
            for start, end in ((10, 40), (50, 90)):
                main.measurement_on_off(start, otf2.MeasurementMode.OFF)
                if has_own_region:
                    with a.call(main, "MEASUREMENT OFF", start, end):
                        pass
                main.measurement_on_off(end, otf2.MeasurementMode.ON)
            with a.call(main, "MPI_Send", 92, 94):
                main.mpi_send(92, 1, a.world, 0, 8)
        with a.call(silent, "helper", 5, 45):
            pass
        with a.call(busy, "helper", 5, 45), a.call(busy, "step", 20, 30):
            pass
        with a.call(other_rank, "main", 0, 100), a.call(other_rank, "MPI_Recv", 91, 95):
            other_rank.mpi_recv(95, 0, a.world, 0, 8)
    trace = pk.read_trace(tmp_path)
    profile = trace.profile(by_location=True).query("exclusive > 0")
    assert set(rows(profile, "location", "region", "exclusive")) == {
        *[(0, "main", 28), (0, "(not recorded)", 70), (0, "MPI_Send", 2)],
        *[(1, "helper", 10), (1, "(not recorded)", 30)],
        *[(2, "helper", 30), (2, "step", 10)],
        *[(3, "main", 96), (3, "MPI_Recv", 4)],
    }
    assert rows(trace.messages, "sent", "received") == [(92, 95)]
    assert [note.kind for note in trace.notes] == ["recording-paused"]
    assert trace.diagnose().efficiency.isna().all()


@pytest.mark.parametrize(("pause", "regions"), [(5, ["solve"]), (500, ["(not recorded)", "solve"])])
def test_a_pause_outside_all_regions_is_marked_unless_it_is_negligible(tmp_path, pause, regions):
    with archive(tmp_path, 1) as a:
        a.w[0].measurement_on_off(0, otf2.MeasurementMode.OFF)
        a.w[0].measurement_on_off(pause, otf2.MeasurementMode.ON)
        with a.call(a.w[0], "solve", pause, 1000):
            pass
    assert list(pk.read_trace(tmp_path).regions.region) == regions


@pytest.mark.slow
def test_a_cut_file_gives_what_came_before_and_a_missing_one_says_so(tmp_path):
    anchor = random_archive(tmp_path, 1, 30_000)
    whole, events = pk.read_trace(anchor).regions.query("location == 0"), tmp_path / "any name" / "0.evt"
    data = events.read_bytes()
    for size in (len(data) - 5, 2**18 + 7, 2**18, 100_001, 30_000, 10, 0):
        events.write_bytes(data[:size])
        trace = pk.read_trace(anchor)
        kept = trace.regions.query("location == 0")
        assert "truncated" in trace.notes[0]
        assert rows(kept, "region", "start") == rows(whole, "region", "start")[: len(kept)]
        assert len(kept) == pytest.approx(len(whole) * size / len(data), abs=200)
    events.unlink()
    assert "missing" in pk.read_trace(anchor).notes[0]
    anchor.with_suffix(".def").write_bytes(anchor.with_suffix(".def").read_bytes()[:999])
    with refused("cut short"):
        pk.read_trace(anchor)
    anchor.with_suffix(".def").unlink()
    with refused("is missing"):
        pk.read_trace(anchor)
    anchor.write_text("not an anchor")
    with refused("not a complete OTF2 anchor"):
        pk.read_trace(anchor)


@pytest.mark.slow
@pytest.mark.parametrize("count", [30, 3000])
def test_corrupt_bytes_give_an_error_or_a_sound_trace(tmp_path, count):
    random_archive(tmp_path, 2, count)
    files, chance, refusals = sorted(tmp_path.rglob("*.*")), np.random.default_rng(0), 0
    for file in files * 15:
        data = file.read_bytes()
        damaged = bytearray(data)
        damaged[chance.integers(len(data))] = chance.choice([0, 2, 5, 255, chance.integers(256)])
        file.write_bytes(damaged)
        try:
            assert_causal(pk.read_trace(tmp_path))
        except pk.PamelaError:
            refusals += 1
        file.write_bytes(data)
    assert refusals > 10


@pytest.mark.parametrize("seed", range(20))
def test_nesting_in_blocks_agrees_with_pairing_by_name(monkeypatch, seed):
    monkeypatch.setattr(arrays, "_BLOCK", 7)
    chance, events = random.Random(seed), []
    for place in range(3):
        stack = []
        for _ in range(60):
            step = chance.choice([1, 1, 0, -1] if stack else [1, 0])
            if step > 0:
                stack.append(chance.randrange(3))
            events.append((place, step, stack.pop() if step < 0 else stack[-1] if step else -1))
        events += [(place, -1, name) for name in reversed(stack)]
    location, step, name = np.array(events).T
    regions, inside = nesting.well_nested(location, step, name)
    enter, leave = nesting.pair(location, step, name)
    enter, leave = np.sort(enter), leave[np.argsort(enter)]
    depth, expected, _ = nesting.nest(location, enter, leave)
    assert np.array_equal(regions, [enter, leave, name[enter], depth]) and np.array_equal(inside, expected)
    name[leave[0]] += 1
    assert nesting.well_nested(location, step, name) is None
    assert nesting.well_nested(np.array([0, 1]), np.array([1, -1]), np.array([0, 0])) is None
