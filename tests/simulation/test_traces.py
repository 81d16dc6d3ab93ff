import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pamelakit as pk
from pamelakit.simulation import tracer
from tests.helpers.examples import REPAIR, refused


def traced(text):
    return pk.parse(text).simulate(trace=True).trace


def rows(table, *columns):
    return list(table[list(columns)].itertuples(index=False, name=None))


def test_named_processes_are_regions_and_tokens_are_messages():
    trace = traced("""
        channel c
        process work(t) = delay(t)
        process producer = seq (i = 1, 2) { work(2) ; send(c) }
        process consumer = seq (i = 1, 2) { recv(c) ; work(3) }
        process main = producer || consumer""")
    assert rows(trace.regions, "location", "region", "start", "end", "depth") == [
        (0, "main", 0, 8, 0),
        (0, "producer", 0, 4, 1),
        (0, "work", 0, 2, 2),
        (0, "work", 2, 4, 2),
        (1, "consumer", 0, 8, 0),
        (1, "work", 2, 5, 1),
        (1, "work", 5, 8, 1),
    ]
    assert rows(trace.messages, "sender", "receiver", "sent", "posted", "received") == [
        (0, 1, 2, 0, 2),
        (0, 1, 4, 5, 5),
    ]
    assert (trace.duration, trace.notes) == (8, ())
    assert pk.parse("process main = delay(1)").simulate().trace is None


@pytest.mark.parametrize(
    ("main", "places"),
    [
        ("seq (i = 1, 3) par (p = 1, 3) w(p)", [(0, 0, 1), (1, 0, 2), (2, 0, 3)]),
        ("par (i = 0, 1) par (j = 1, 2) w(2 * i + j)", [(0, 0, 1), (1, 0, 2), (2, 0, 3), (3, 0, 4)]),
        ("par (p = 1, 3) w(p) ; { w(1) || par (p = 2, 3) w(p) }", [(0, 0, 1), (1, 0, 2), (2, 0, 3)]),
        ("par (p = 1, 2) { w(p) || w(p + 2) }", [(0, 0, 1), (0, 1, 3), (1, 0, 2), (1, 1, 4)]),
        ("par (p = 0, 1) team(2 * p)", [(0, 0, 1), (0, 1, 2), (1, 0, 3), (1, 1, 4)]),
        ("par (p = 1, 0) w(5) ; w(1)", [(0, 0, 1)]),
    ],
)
def test_branches_become_ranks_and_threads(main, places):
    trace = traced(f"process w(t) = delay(t)  process team(t) = par (k = 1, 2) w(t + k)  process main = {main}")
    work = trace.regions.query("region == 'w'").join(trace.locations, on="location").eval("length = end - start")
    assert sorted(set(rows(work, "rank", "thread", "length"))) == places
    assert len(trace.locations) == len(places)


def test_a_bare_delay_before_a_join_stays_work():
    trace = traced("process w = delay(1)  process main = delay(9.5) || seq (i = 1, 10) w")
    assert trace.compensate([0, 0.25]).duration == 9.5


def test_a_resource_s_servers_are_locks_with_the_simulation_s_own_waits():
    simulation = pk.parse(REPAIR.replace("fcfs(1)", "fcfs(2)")).bind(P=9, N=4).simulate(trace=True)
    locks = simulation.trace.locks
    assert (locks.acquired - locks.requested).sum() == pytest.approx(simulation.resources.total_wait["server"])
    assert set(locks.lock) == {"resource server #1", "resource server #2"}
    for _, holds in locks.sort_values("acquired").groupby("lock"):
        assert (holds.acquired.to_numpy()[1:] >= holds.released.to_numpy()[:-1]).all()


@pytest.mark.slow
@pytest.mark.parametrize("program", ["stencil", "master_worker", "sample_sort", "pipeline", "fft"])
def test_a_library_program_has_a_location_for_each_process(program):
    model = pk.load(program).on("archer2").bind(P=4)
    trace = model.simulate(trace=True).trace
    assert trace.locations["rank"].tolist() == [0, 1, 2, 3]
    assert trace.duration == model.simulate().time
    assert trace.compensate().regions.equals(trace.regions)


def test_moves_are_messages_between_the_ranks_that_they_name():
    trace = pk.load("master_worker").on("bus").bind(P=3, N=4).simulate(trace=True).trace
    traffic = trace.messages.groupby(["sender", "receiver"]).bytes.sum().to_dict()
    assert traffic == {(0, 1): 200_000, (0, 2): 200_000, (1, 0): 20_000, (2, 0): 20_000}
    assert "copy" not in set(trace.regions.region)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_tracing_changes_no_run(seed):
    model = pk.parse("""
        resource r = fcfs(2)  resource s = ps(1)  channel c
        process step(p) = use(r, exponential(1)) ; { use(s, uniform(0, 1)) || send(c) } ; using (r) recv(c)
        process main = par (p = 1, 4) seq (i = 1, 5) step(p)""")
    simulation = model.simulate(seed, 2, trace=True)
    assert simulation.times.tolist() == model.simulate(seed, 2).times.tolist()
    assert simulation.trace.duration == simulation.times[0]
    assert simulation.trace.compensate(0).duration == pytest.approx(simulation.times[0])
    assert any("first replication" in note for note in simulation.trace.notes)


def test_what_is_left_over_and_what_is_too_large(monkeypatch):
    assert traced("channel c  process main = send(c)").notes == ("1 token was sent and never received.",)
    with refused("waits for a token from c"):
        traced("channel c  process main = recv(c)")
    monkeypatch.setattr(tracer, "MOST_EVENTS", 100)
    with refused("more than 100 events"):
        traced("process w = delay(1)  process main = seq (i = 1, 100) w")


def test_a_process_named_as_a_collective_is_recorded_as_one():
    text = """channel arrived(i)  condition open(i)
        process MPI_Barrier(p, i) =
            send(arrived(i)) ; if (p == 0) { seq (q = 0, LAST) recv(arrived(i)) ; signal(open(i)) } ; wait(open(i))
        process main = par (p = 0, 2) seq (i = 1, 2) { delay(p) ; MPI_Barrier(p, i) }"""
    trace = pk.parse(text.replace("LAST", "2")).simulate(trace=True).trace
    assert trace.collectives[["start", "end"]].to_numpy().tolist() == [[0, 2], [1, 2], [2, 2], [2, 4], [3, 4], [4, 4]]
    assert (len(trace.messages), set(trace.links.kind), trace.notes) == (0, {"fork", "join"}, ())
    leaky = pk.parse(text.replace("LAST", "1")).simulate(trace=True).trace
    assert (len(leaky.collectives), len(leaky.messages), leaky.duration) == (0, 4, 4)
    assert "do not wait for each other" in leaky.notes[0]
