import pytest
from examples import refused

import pamelakit as pk

MODEL = """
    numeric parameter P  numeric parameter serial  numeric parameter work
    process start = delay(serial)
    process inner = delay(work / P / 4)
    process solve = inner ; delay(3 * work / P / 4)
    process main = start ; par (p = 1, P) solve"""


def traces(*sizes):
    return [pk.parse(MODEL).bind(P=P, serial=1, work=8).simulate(trace=True).trace for P in sizes]


def test_traces_give_run_and_region_times_that_a_model_fits():
    runs = pk.read_measurements(traces(4, 1, 2, 8))
    assert runs[["P", "time", "time: solve", "time: start"]].to_numpy().tolist() == [
        [P, 1 + 8 / P, 8 / P, 1 / P] for P in (1, 2, 4, 8)
    ]
    for measured in (runs, traces(1, 2, 4)):
        assert pk.parse(MODEL).fit(measured).values == pytest.approx({"serial": 1, "work": 8})
    assert pk.discover(runs).predict(P=[16]).time[0] == pytest.approx(1.5, rel=0.02)
    solve = pk.read_measurements(traces(1, 2), {"solve": "time", "P": "cores"}, metric="exclusive")
    assert solve[["cores", "time", "time: whole run"]].to_numpy().tolist() == [[1, 6, 9], [2, 3, 5]]
    with refused("Did you mean 'solve'"):
        pk.read_measurements(traces(1), {"solver": "time"})


def test_folders_lists_and_patterns(tmp_path):
    for trace, P in zip(traces(1, 2), (1, 2), strict=True):
        trace.write(tmp_path / f"blocks_{P}.json")
        (folder := tmp_path / "by rank" / f"run{P}").mkdir(parents=True)
        for rank, regions in trace.regions.groupby("location"):
            regions.to_csv(folder / f"out.{rank}.csv", index=False)
    files, folders = sorted(tmp_path.glob("*.json")), sorted(tmp_path.glob("*/run*"))
    for source in (
        tmp_path,
        files,
        tmp_path / "*.json",
        tmp_path / "by rank",
        folders,
        [list(f.iterdir()) for f in folders],
    ):
        assert pk.read_measurements(source)[["P", "time"]].to_numpy().tolist() == [[1, 9], [2, 5]]
    assert pk.read_measurements(files[1]).time.tolist() == [5]


def test_threads_count_where_ranks_do_not_vary(tmp_path):
    for threads in (1, 3):
        rows = "".join(f"0,{thread},work,0,{6 / threads}\n" for thread in range(threads))
        (tmp_path / f"{threads}.csv").write_text("rank,thread,region,start,end\n" + rows)
    assert pk.read_measurements(tmp_path).to_numpy().tolist() == [[1, 6, 6], [3, 2, 2]]


def test_doubt_is_not_lost(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.json").write_text('[{"ph": "X", "name": "w", "ts": 0, "dur": 5},')
    with refused("ranks of one run, or a run each"):
        pk.read_measurements(tmp_path)
    with pytest.warns(UserWarning, match="truncated"):
        assert pk.read_measurements([tmp_path]).P.tolist() == [2]
    with refused("list of traces is empty"):
        pk.read_measurements([])
