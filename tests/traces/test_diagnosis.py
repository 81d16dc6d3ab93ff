import json
from collections import Counter

import numpy as np
import pytest

import pamelakit as pk
from pamelakit.cli import main
from tests.helpers.examples import model, refused
from tests.helpers.planted_runs import Run, random_programs, seeds


def simulated(text):
    return model(text).simulate(trace=True).trace


def waits(diagnosis):
    return diagnosis.findings.groupby(["property", "location"]).time.sum().to_dict()


def from_csv(tmp_path, **tables):
    for name, text in tables.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(line.strip() for line in text.strip().splitlines()))
    return pk.read_trace(tmp_path)


def by_definition(run):
    """Each wait state from the simulator's own events, with one plain loop for each definition."""

    def call(rank, event):
        events = run.events[rank]
        first = next(i for i in range(event, -1, -1) if events[i][1])
        last = next(i for i in range(event, len(events)) if events[i][1])
        return events[first][0], events[last][0], last

    found = Counter()
    late = {}
    sends = {}
    for (rank, event), peer, _ in run.sends:
        sends.setdefault((rank, peer), []).append(call(rank, event))
    arrivals = []
    for (rank, event), peer, (_, posted) in sorted(run.receives, key=lambda receive: receive[2]):
        sent, done, _ = sends[peer, rank].pop(0)
        entered, _, end = call(rank, event)
        arrivals.append((rank, end, sent))
        late[rank, end] = max(late.get((rank, end), (0, 0)), (sent - entered, sent))
        if sent < call(rank, posted)[0] <= done:
            found["late_receiver", peer] += call(rank, posted)[0] - sent
    for (rank, end), (wait, sent) in late.items():
        found["late_sender", rank] += wait
        if any(r == rank and e > end and s < sent for r, e, s in arrivals):
            found["wrong_order", rank] += wait
    turns = [[each for each in run.calls if each[0][0] == rank] for rank in range(run.ranks)]
    for members in zip(*turns, strict=True):
        entries = [call(*member[0])[0] for member in members]
        _, _, operation, root = members[0]
        for rank, entry in enumerate(entries):
            name, awaited = {
                "BARRIER": ("wait_at_barrier", max(entries)),
                "ALLREDUCE": ("wait_at_nxn", max(entries)),
                "BCAST": ("late_broadcast", entries[root]),
                "REDUCE": ("early_reduce", min(entries[:root] + entries[root + 1 :]) if rank == root else 0),
                "SCAN": ("early_scan", max(entries[: rank + 1])),
            }[operation.name]
            found[name, rank] += max(0, awaited - entry)
            if name == "early_reduce" and rank == root:
                found["other", rank] += max(entries) - max(entry, awaited)
    return {key: value for key, value in found.items() if value > 1e-11}


@pytest.mark.parametrize("seed", seeds(12))
def test_wait_states_match_their_definitions(seed):
    run = Run(random_programs(seed, ranks=2 + seed % 4, rounds=40))
    diagnosis = run.trace().diagnose(0)
    assert waits(diagnosis) == pytest.approx(by_definition(run), abs=1e-10)
    assert diagnosis.critical_path.time.sum() == pytest.approx(run.duration)
    each = diagnosis.waits.query("property != 'wrong_order'").groupby("location")
    assert all((one.start.to_numpy()[1:] >= one.end.to_numpy()[:-1] - 1e-12).all() for _, one in each)


@pytest.mark.parametrize("seed", seeds(4))
def test_the_critical_path_is_what_the_duration_is_sensitive_to(seed):
    programs = random_programs(seed)
    slower = [[(name, 1.0001 * step[0]) if name == "work" else (name, *step) for name, *step in p] for p in programs]
    on_path = Run(programs).trace().diagnose().critical_path.set_index("region").time["work"]
    assert on_path == pytest.approx((Run(slower).duration - Run(programs).duration) / 0.0001, rel=0.01)


def test_the_sentence_names_who_where_and_for_what():
    trace = simulated("""
        channel arrived  channel released(p)
        process MPI_Barrier(p) =
            send(arrived) ; if (p == 0) { seq (q = 0, 3) recv(arrived) ; seq (q = 0, 3) send(released(q)) } ;
            recv(released(p))
        process solve(p) = delay(if (p == 3) 41 else 10)
        process update = delay(59)
        process main = par (p = 0, 3) seq (i = 1, 5) { solve(p) ; update ; MPI_Barrier(p) }""")
    diagnosis = trace.diagnose()
    assert diagnosis.summary == "Ranks 0–2 wait 31% of the run at MPI_Barrier, for `solve` on rank 3."
    assert repr(diagnosis).startswith(diagnosis.summary)
    assert diagnosis.findings.iloc[0, :5].tolist() == ["wait_at_barrier", 0, "MPI_Barrier", 155, "solve on rank 3"]
    assert diagnosis.critical_path.to_dict("list") == {
        "region": ["update", "solve"],
        "time": [295, 205],
        "share": [0.59, 0.41],
        "location": [3, 3],
        "imbalance": [0, 116.25],
    }
    assert diagnosis.verdict == "found"


@pytest.mark.parametrize(("relay", "consume"), [(1, 1), (30, 30), (45, 5), (5, 40)])
@pytest.mark.parametrize("names", [("produce", "relay", "consume"), ("work",) * 3])
def test_a_chain_blames_its_first_link(relay, consume, names):
    declared = "".join(f"process {name}(t) = delay(t) " for name in set(names))
    diagnosis = simulated(f"""channel a  channel b  {declared}
        process main = seq (i = 1, 20) {{ {names[0]}(50) ; send(a) }}
            || seq (i = 1, 20) {{ recv(a) ; {names[1]}({relay}) ; send(b) }}
            || seq (i = 1, 20) {{ recv(b) ; {names[2]}({consume}) }}""").diagnose()
    late = diagnosis.findings.query("property == 'late_sender'").set_index("location")
    assert late.cause.to_dict() == dict.fromkeys((1, 2), f"{names[0]} on rank 0")
    assert late.time[2] == 50 + relay + 19 * (50 - consume)


@pytest.mark.slow
def test_a_long_pipeline_blames_its_slow_stage():
    trace = simulated("""channel c(p)  process work(t) = delay(t)
        process main = par (p = 0, 99) seq (i = 1, 150) {
            if (p > 0) recv(c(p)) ; work(if (p == 7) 9 else 1) ; send(c(p + 1))
        }""")
    findings = trace.diagnose().findings.query("property == 'late_sender' and location > 7")
    assert len(findings) == 92
    assert set(findings.cause) == {"work on rank 7"}


def test_a_culprit_that_changes_is_not_named():
    programs = [[step for i in range(8) for step in (("work", 1 + (i % 4 == p)), ("Barrier",))] for p in range(4)]
    diagnosis = Run(programs).trace().diagnose()
    assert set(diagnosis.findings.cause) == {"work on several locations"}
    assert diagnosis.summary.endswith("for `work` on one location after another.")


def test_efficiencies_have_their_closed_forms(tmp_path):
    trace = from_csv(
        tmp_path,
        regions="""rank,region,start,end
            0,work,0,4\n0,MPI_Send,4,5\n0,work,5,7
            1,work,0,1\n1,MPI_Recv,1,6\n1,work,6,10""",
        messages="sender,receiver,sent,received\n0,1,4,6",
    )
    expected = {"parallel": 0.55, "load_balance": 5.5 / 6, "communication": 0.6, "serialization": 0.75, "transfer": 0.8}
    assert trace.diagnose().efficiency.to_dict() == pytest.approx(expected)
    part = trace.diagnose(start=2, end=8)
    assert waits(part) == {("late_sender", 1): 2}
    assert part.efficiency.communication == pytest.approx(4 / 6)
    assert part.waits[["start", "end", "waited_for"]].to_numpy().tolist() == [[2, 4, 0]]


def test_locks_and_idle_threads():
    diagnosis = simulated("""resource r = fcfs(1)  process setup = delay(6)  process add = delay(2)
        process main = par (p = 0, 0) { setup ; par (t = 0, 2) using (r) add }""").diagnose()
    assert waits(diagnosis) == {
        ("idle_threads", 1): 6,
        ("idle_threads", 2): 6,
        ("lock_contention", 1): 2,
        ("lock_contention", 2): 4,
        ("wait_at_barrier", 0): 4,
        ("wait_at_barrier", 1): 2,
    }
    assert diagnosis.summary.startswith("Threads 1 and 2 are idle 50% of the run, for `setup` on thread 0.")
    assert set(diagnosis.findings.query("property == 'lock_contention'").cause_region) == {"add"}


def test_a_machine_s_collective_is_communication_and_not_idleness():
    machine = model("process allreduce(P, bytes) = delay(1)")
    program = model("process main = seq (i = 1, 3) { par (p = 0, 3) delay(3) ; allreduce(4, 8) }")
    diagnosis = program.on(machine).simulate(trace=True).trace.diagnose()
    assert diagnosis.verdict == "nothing found"
    assert diagnosis.efficiency.tolist() == [0.75, 1, 0.75, 1, 0.75]
    assert "mainly because of time in communication" in diagnosis.summary


def test_nothing_found_is_not_the_same_as_no_records(tmp_path):
    balanced = Run([[("work", 1), ("Barrier",)] * 3] * 4).trace().diagnose()
    assert (balanced.verdict, balanced.complete, len(balanced.findings)) == ("nothing found", True, 0)
    assert balanced.summary == "Nothing found: no wait state takes 1% of the run."
    for regions, words in (
        ("rank,region,start,end\n0,MPI_Sendrecv,0,2\n1,work,0,1\n1,MPI_Sendrecv,1,2", "no message records"),
        ("rank,region,start,end\n0,work,0,2\n1,work,0,2", "whether ranks waited"),
        ("rank,thread,region,start,end\n0,0,work,0,2\n0,1,work,0,2", "whether threads waited"),
    ):
        blind = from_csv(tmp_path, regions=regions).diagnose()
        assert (blind.verdict, blind.complete) == ("can't tell", False)
        assert words in blind.summary
        assert "Nothing found" not in repr(blind)
        assert np.isnan(blind.efficiency.transfer)


def test_the_threshold_is_for_a_property_as_a_whole():
    trace = Run([[("work", 1 + extra), ("Barrier",)] for extra in (0, 0.004, 0.005)]).trace()
    assert trace.diagnose().findings.empty
    assert waits(trace.diagnose(0.003)) == pytest.approx({("wait_at_barrier", 0): 0.005, ("wait_at_barrier", 1): 0.001})


def test_polling_is_waiting_unless_there_is_work_between(tmp_path):
    def polled(nap):
        polls = "".join(f"1,MPI_Test,{i * nap},{(i + 0.1) * nap}\n" for i in range(100))
        regions = f"rank,region,start,end\n0,solve,0,{99 * nap}\n0,MPI_Send,{99 * nap},{100 * nap}\n{polls}"
        messages = f"sender,receiver,sent,received\n0,1,{99 * nap},{99.05 * nap}"
        return from_csv(tmp_path, regions=regions, messages=messages)

    trace = polled(1e-4)
    assert waits(trace.diagnose()) == pytest.approx({("late_sender", 1): 99e-4})
    assert "polling counts as waiting" in trace.diagnose().notes[0]
    faster = trace.replay({"solve": 0.5})
    assert faster.duration == pytest.approx(50.5e-4)
    assert (faster.regions.end > faster.regions.start).all()
    assert polled(0.1).diagnose().verdict == "can't tell"


def test_tracing_overhead_is_pointed_out():
    programs = [[("work", 1e-3)] * 100 + [("Barrier",)], [("work", 0.1), ("Barrier",)]]
    trace = Run(programs, overhead=5e-4).trace()
    assert "Diagnose trace.compensate() instead" in trace.diagnose().notes[0]
    assert trace.compensate().diagnose().verdict == "nothing found"


def test_the_display_escapes_names_and_marks_the_waits(tmp_path):
    trace = from_csv(
        tmp_path,
        regions="rank,region,start,end\n0,<b>$x$,0,4\n0,MPI_Send,4,4.5\n1,MPI_Recv,0,5",
        messages="sender,receiver,sent,received\n0,1,4,5",
    )
    page = trace.diagnose()._repr_html_()
    assert "<b>" not in page
    assert page.index("Rank 1 waits 80%") < page.index("<img") < page.index("<table")
    (axes,) = trace.diagnose().plot().axes
    yellow = np.isclose(axes.images[0].get_array(), (1, 242 / 255, 0), atol=1 / 255).all(axis=2)
    assert not yellow[: len(yellow) // 2].any()
    assert yellow.any(axis=0).mean() == pytest.approx(0.8, abs=0.01)
    assert axes.lines[0].get_xydata().tolist() == [[0, 0], [4, 0], [5, 1]]


def test_odd_traces_and_bad_arguments():
    empty = simulated("process main = delay(0)").diagnose()
    assert empty.verdict == "nothing found"
    assert "<img" in empty._repr_html_()
    trace = simulated("process main = delay(1)")
    for arguments, words in (({"threshold": 5}, "threshold"), ({"start": 2}, "no time"), ({"end": "x"}, "no time")):
        with refused(words):
            trace.diagnose(**arguments)


@pytest.mark.slow
def test_the_command(tmp_path, capsys):
    folder = tmp_path / "trace"
    folder.mkdir()
    from_csv(
        folder,
        regions="rank,region,start,end\n0,=a,0,4\n0,MPI_Send,4,5\n1,MPI_Recv,0,5",
        messages="sender,receiver,sent,received\n0,1,4,5",
    )
    files = ["--plot", str(tmp_path / "run.png"), "--model", str(tmp_path / "run.pam")]
    assert main(["diagnose", str(folder), "--scale", "=a=0.5", *files]) == 0
    assert capsys.readouterr().out.startswith("Rank 1 waits 67% of the run at MPI_Recv, for `=a` on rank 0.")
    assert pk.load(tmp_path / "run.pam").simulate().time == 3
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    assert main(["diagnose", str(folder), *files]) == 1
    assert main(["diagnose", str(folder), "--csv"]) == 0
    assert "late_sender,1,MPI_Recv,4.0,'=a on rank 0," in capsys.readouterr().out


@pytest.mark.parametrize("name", ["late_sender", "late_receiver", "barrier4", "balanced2"])
def test_eztrace_waits_are_those_that_the_programs_timed(reference, name):
    truth = json.loads((reference / "data/truth.json").read_text())[f"traces/eztrace_{name}"]
    found = waits(pk.read_trace(reference / f"data/traces/eztrace_{name}").diagnose())
    expected = Counter({(truth["property"], rank): wait for rank, wait in enumerate(truth["wait_s_by_rank"])})
    expected.update({("wait_at_barrier", r): wait for r, wait in enumerate(truth["startup_barrier_wait_s_by_rank"])})
    for key in {*found, *expected}:
        assert found.get(key, 0) == pytest.approx(expected[key], rel=0.05, abs=0.005)


def test_a_real_trace_with_no_message_records_says_so_first(reference):
    diagnosis = pk.read_trace(reference / "data/traces/eztrace_jacobi_c").diagnose()
    assert diagnosis.summary.startswith("This trace can't tell whom 'MPI_Sendrecv' waited for")
    assert not diagnosis.complete


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 4, 8])
def test_epoch_s_efficiencies_follow_from_its_running_times(reference, ranks):
    name = f"epoch_{ranks}proc.prv.gz"
    truth = json.loads((reference / "data/truth.json").read_text())["traces/extrae_epoch"][name]
    efficiency = pk.read_trace(reference / "data/traces/extrae_epoch" / name).diagnose().efficiency
    assert efficiency.load_balance == pytest.approx(truth["running_sum_s"] / ranks / truth["running_max_s"], abs=1e-3)
    assert efficiency.communication == pytest.approx(truth["running_max_s"] / truth["duration_s"], abs=1e-3)
    assert efficiency.serialization * efficiency.transfer == pytest.approx(efficiency.communication)


@pytest.mark.parametrize("repeats", [1, 2])
@pytest.mark.parametrize("severity", [0.03, 0.1])
def test_long_work_that_both_paths_had_earlier_is_not_blamed(repeats, severity):
    test = pk.ats.late_sender(severity, repeats=repeats) + pk.ats.imbalance_at_barrier(repeats=repeats)
    findings = test.simulate().trace.diagnose().findings
    assert set(findings.cause[findings.property == "wait_at_barrier"]) == {"work on rank 3"}
