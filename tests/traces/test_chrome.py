import gzip
import json
import os
import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pamelakit as pk
from pamelakit.traces.formats.chrome import writer
from tests.helpers.examples import refused
from tests.helpers.paths import STORED
from tests.helpers.planted_runs import Run, assert_causal, random_programs

TABLES = ("locations", "regions", "messages", "collectives", "locks", "links")


def saved(path, events, **others):
    path.write_text(json.dumps({**others, "traceEvents": events}))
    return path


def x(name, ts, dur, pid=0, tid=0, **more):
    return {"name": name, "ph": "X", "ts": ts, "dur": dur, "pid": pid, "tid": tid, **more}


def flow(phase, key, ts, pid=0, tid=0, **args):
    return {"name": "m", "ph": phase, "id": key, "ts": ts, "pid": pid, "tid": tid, "args": args}


def micro(table, *columns):
    return [
        tuple(round(v * 1e6, 3) if isinstance(v, float) else v for v in row)
        for row in table[list(columns)].itertuples(index=False)
    ]


def random_tree(chance, start, end, depth=0):
    """Children often share a start or an end with their parent, or touch each other, at times that floats round."""
    cuts = sorted({start, end, *(chance.uniform(start, end) for _ in range(chance.randint(1, 3)))})
    rows = [(f"r{chance.randint(0, 3)}", start, end, depth)]
    for left, right in pairwise(cuts):
        rows += random_tree(chance, left, right, depth + 1) if depth < 4 and chance.random() < 0.7 else []
    return rows


@pytest.mark.slow
@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([0.1, 8e10]))
def test_shuffled_slices_nest_as_they_were_made_and_the_profile_counts_recursion_once(tmp_path_factory, seed, start):
    chance = random.Random(seed)
    tree = random_tree(chance, start, start + 1e6)
    events = [x(name, begin, end - begin) for name, begin, end, _ in tree]
    chance.shuffle(events)
    trace = pk.read_trace(saved(tmp_path_factory.mktemp("tree") / "t.json", events, displayTimeUnit="ns"))
    assert list(zip(trace.regions.region, trace.regions.depth, strict=True)) == [(row[0], row[3]) for row in tree]
    assert trace.notes == ()
    edges = sorted({time for row in tree for time in row[1:3]})
    for name, _, inclusive, exclusive in trace.profile().itertuples(index=False):
        stacks = [([r[0] for r in tree if r[1] <= a and b <= r[2]], b - a) for a, b in pairwise(edges)]
        assert inclusive == pytest.approx(sum(length for stack, length in stacks if name in stack) / 1e6, abs=1e-8)
        assert exclusive == pytest.approx(sum(length for stack, length in stacks if name == stack[-1]) / 1e6, abs=1e-8)


def test_ids_and_times_in_any_spelling_and_brackets_in_any_order(tmp_path):
    events = [
        {"ph": "B", "name": "next", "ts": "1700000000000010", "pid": "7", "tid": 7},
        {"ph": "E", "name": "first", "ts": 1700000000000010, "pid": 7.0, "tid": "7"},
        {"ph": "B", "name": "first", "ts": 1700000000000000, "pid": 7, "tid": 7},
        {"ph": "E", "name": "next", "ts": 1700000000000012, "pid": 7, "tid": 7},
        x(5, 1700000000000001, "2", 7, 3, args={"loss": float("nan")}),
        x("late", 1700000000000003, 1, 10),
        {"ph": "M", "name": "thread_name", "pid": 7, "tid": 3, "args": {"name": "helper"}},
        {"ph": "C", "name": "memory", "ts": 0, "pid": 99},
    ]
    trace = pk.read_trace(saved(tmp_path / "t.json", events))
    assert micro(trace.regions, "location", "region", "start", "end") == [
        (0, "first", 0, 10),
        (0, "next", 10, 12),
        (1, "5", 1, 3),
        (2, "late", 3, 4),
    ]
    assert micro(trace.locations, "rank", "thread", "name") == [
        (0, 0, "thread 7"),
        (0, 1, "helper"),
        (1, 0, "thread 0"),
    ]
    assert trace.notes == ()


def test_what_is_left_out_is_noted(tmp_path):
    events = [
        x("a", 0, 10),
        x("b", 5, 10),
        x("negative", 1, -1),
        x("c", None, 1),
        7,
        {"ph": "b", "ts": 1},
        flow("s", 1, 2),
    ]
    trace = pk.read_trace(saved(tmp_path / "t.json", [*events, x("bound", 20, 1, bind_id=4)]))
    assert micro(trace.profile(), "region", "exclusive") == [("b", 10), ("a", 5), ("bound", 1)]
    for note, words in zip(
        trace.notes, ("2 malformed", "bind_id", "asynchronous", "negative", "unmatched flow", "overlaps"), strict=True
    ):
        assert words in note


def test_a_file_for_each_rank_with_flows_and_clocks_an_hour_apart(tmp_path):
    for rank, offset in ((2, 0), (10, 3.6e9)):
        first, events = rank == 2, []
        for now in (offset, offset + 100):
            events += [x("MPI_Sendrecv", now, 50), flow("s", 1, now + (1 if first else 21), bytes=rank)]
            events.append(flow("f", 1, now + (40 if first else 20)))
        for event in events[1::3] + events[2::3]:
            event["id"] = rank if event["ph"] == "s" else 12 - rank
        (tmp_path / f"{rank}.json.gz").write_bytes(gzip.compress(json.dumps(events).encode()))
    (tmp_path / "config.json").write_text('{"ph": 7}')
    trace = pk.read_trace(tmp_path)
    assert micro(trace.messages, "sender", "bytes", "sent", "received") == [
        (0, 2, 1, 20),
        (0, 2, 101, 120),
        (1, 10, 21, 40),
        (1, 10, 121, 140),
    ]
    assert "state no ranks" in trace.notes[0]
    (tmp_path / "11.json.gz").write_bytes(b"")
    assert any("skipped ('11.json.gz')" in note for note in pk.read_trace(tmp_path).notes)


def test_stated_ranks_bases_and_devices(tmp_path):
    def kineto(name, rank, base):
        events = [x("launch", 0.5, 2, 50, 50), x("kernel", 4, 1, 0, 7), flow("s", 1, 1, 50, 50), flow("f", 1, 4, 0, 7)]
        events.append({"ph": "M", "name": "process_labels", "pid": 0, "args": {"labels": "GPU 0"}})
        info = {"distributedInfo": {"rank": rank, "world_size": 8}, "padding": "x" * 100_000}
        return saved(tmp_path / name, events, **info, baseTimeNanoseconds=1_700_000_000_000_000_000 + base)

    trace = pk.read_trace([kineto("a.json", 5, 1250), kineto("b.json", 3, 0)])
    assert trace.locations["rank"].tolist() == [3, 3, 5, 5]
    assert micro(trace.regions, "region", "start") == [
        ("launch", 0),
        ("kernel", 3.5),
        ("launch", 1.25),
        ("kernel", 4.75),
    ]
    assert sorted(micro(trace.links, "source", "target")) == [(0, 1), (2, 3)]
    assert trace.notes == ("Only 2 of 8 ranks are here.",)
    with refused("different runs"):
        pk.read_trace([kineto("a.json", 5, 0), kineto("b.json", 5, 0)])


@pytest.mark.slow
@pytest.mark.parametrize("packed", [False, True])
def test_a_file_cut_anywhere_gives_its_whole_events(tmp_path, packed):
    events = [x(f'é "{n}" }},{{', 10 * n, 5.25, args={"a": [{"b": True}, {"c": None}]}) for n in range(4000)]
    data, file = json.dumps({"traceEvents": events}, ensure_ascii=False).encode(), tmp_path / "t.json"
    for size in [*range(1000, 1130), 300_000, len(data) - 2]:
        file.write_bytes(gzip.compress(data[:size])[:-8] if packed else data[:size])
        trace = pk.read_trace(file)
        assert list(trace.regions.region) == [event["name"] for event in events[: data[:size].count(b"]}}")]]
        assert "truncated" in trace.notes[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"", "is empty"),
        (b'{"a": 1}', "is not a trace"),
        (b'{"traceEvents": []}', "holds no events"),
        (b'{"traceEvents": 3}', "no list of traceEvents"),
        (b'[{"ph": "X", "ts": 1, "dur": 1}, {"ph": oops}, {}]', "not valid JSON: expecting value at byte 40"),
        (b'[{"ph": "X", "ts": 1, "dur": 1}] [', "more text after"),
        (b'[{"ph": "X", "args": ' + b"[" * 100_000, "nested too deeply"),
        (b'[{"ph": "X", "ts": 1, "dur": 1e300}]', "not a finite number"),
        (b"\x1f\x8b" + b"rubbish" * 9, "corrupt"),
    ],
)
def test_bad_files(tmp_path, text, words):
    (tmp_path / "t.json").write_bytes(text)
    with refused(words):
        pk.read_trace(tmp_path / "t.json")


def test_bad_paths(tmp_path):
    file = saved(tmp_path / "a.json", [x("a", 0, 1)])
    (tmp_path / "b.csv").write_text("location,region,start,end\n0,a,0,1")
    (tmp_path / "empty").mkdir()
    for path, words in (
        (tmp_path / "none", "does not exist"),
        (tmp_path / "empty", "holds no trace"),
        (tmp_path, "different formats"),
        ([file, file], "twice"),
        ([], "list of paths"),
        (7, "list of paths"),
    ):
        with refused(words):
            pk.read_trace(path)


def simulated():
    return (
        pk.parse("""
        resource r = fcfs(2)  channel c  condition go
        process nothing = delay(0)
        process step(p) = nothing ; use(r, exponential(1)) ; { move(p, 0, 8) || send(c) } ; recv(c) ; signal(go)
        process main = wait(go) || par (p = 1, 3) seq (i = 1, 3) step(p)""")
        .on("bus")
        .simulate(trace=True)
        .trace
    )


@pytest.mark.parametrize("name", ["run.json", "run.json.gz"])
def test_what_is_written_comes_back_whole(tmp_path, name):
    repaired = Run(random_programs(1), 1e-4).trace(lambda rank, time: time + 7 * rank, lost_sends={0})
    for trace in (simulated(), repaired, repaired.compensate()):
        trace.write(tmp_path / name)
        again = pk.read_trace(tmp_path / name)
        assert all(getattr(again, table).equals(getattr(trace, table)) for table in TABLES)
        assert (repr(again), again.interval) == (repr(trace), trace.interval)
        assert again.compensate(1e-4).regions.equals(trace.compensate(1e-4).regions)
    assert os.listdir(tmp_path) == [name]


def test_a_written_file_is_ordinary_chrome_json_and_edits_to_it_count(tmp_path):
    trace, file = Run(random_programs(2, kinds=("exchange",))).trace(), tmp_path / "run.json"
    trace.write(file)
    document = json.loads(file.read_text(), parse_constant=pytest.fail)
    assert (list(document), document["pamelakit"]["version"]) == (["traceEvents", "pamelakit"], 2)
    file.write_text(json.dumps(document, sort_keys=True, indent=1))
    assert pk.read_trace(file).messages.equals(trace.messages)
    for event in document["traceEvents"]:
        event["ts"] = event.get("ts", 0) + 3.6e9 * (event["pid"] == 2)
    file.write_text(json.dumps(document))
    edited = pk.read_trace(file)
    assert "were changed" in edited.notes[0]
    assert_causal(edited)
    assert edited.matrix().equals(trace.matrix())
    assert edited.duration == pytest.approx(trace.duration, rel=1e-3)
    for change, words in (({"version": 3}, "version 3"), ({"names": []}, "corrupt"), ({"tables": {}}, "corrupt")):
        file.write_text(json.dumps(document | {"pamelakit": document["pamelakit"] | change}))
        with refused(words):
            pk.read_trace(file)


def test_a_write_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupted(events):
        yield b"{"
        raise KeyboardInterrupt

    (tmp_path / "run.json").write_text("old")
    for path in (tmp_path, tmp_path / "no" / "run.json", None):
        with pytest.raises(pk.PamelaError):
            simulated().write(path)
    monkeypatch.setattr(writer, "_pieces", interrupted)
    with pytest.raises(KeyboardInterrupt):
        simulated().write(tmp_path / "run.json")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"run.json": "old"}


@pytest.mark.parametrize("name", ["recording-1", "trace-1.json"])
def test_version_1_of_each_stored_format_opens(name):
    trace = pk.read_trace(STORED / name)
    assert trace.profile().set_index("region").calls.to_dict() == {
        "MPI_Init": 2,
        "work": 3,
        "MPI_Isend": 2,
        "MPI_Recv": 2,
        "MPI_Wait": 2,
        "MPI_Bcast": 2,
        "pthread_join": 1,
    }
    assert micro(trace.messages, "sender", "receiver", "bytes", "tag") == [(0, 2, 16, 5), (2, 0, 16, 5)]
    assert micro(trace.collectives, "location", "is_root") == [(0, False), (2, True)]
    assert micro(trace.links, "kind", "source", "target") == [("fork", 0, 1), ("join", 1, 0)]
    assert trace.notes == ()
    assert 0.02 < trace.compensate().duration < trace.duration
