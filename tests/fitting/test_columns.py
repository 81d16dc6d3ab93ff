"""Columns that the model lacks: those that explain the times are never averaged, and the others do no harm."""

import re
import shlex

import ipywidgets as widgets
import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from pamelakit.cli import main
from pamelakit.fitting.lurking import lurking_columns
from tests.helpers.explorers import choose, made_by_code, parts, press, sliders, text_of, upload
from tests.helpers.lurking_runs import amdahl, commits, null_runs, with_nuisance

P = 2 ** np.arange(6)
AMDAHL = """
    numeric parameter P   numeric parameter serial   numeric parameter work
    process main = delay(serial + work / P)
"""
SIZED = """
    numeric parameter P   numeric parameter N = 1000   numeric parameter cost
    process main = delay(cost * N / P)
"""
PLACED = """
    numeric parameter P   numeric parameter flops
    process main = par (p = 0, P - 1) compute(p, flops / P, 0)
"""
FLOPS = 1e13
FAST, SLOW = {"serial": 2, "work": 100}, {"serial": 2.2, "work": 110}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def table(P, time, **others):
    return pd.DataFrame({"P": P, "time": time, **others})


def on_nodes(ranks_per_node=24, machine="archer", **columns):
    """Runs of PLACED, in which a column is the nodes times the given factor."""
    rate = float(pk.load(machine).parameters["flop_rate"].default)
    times = FLOPS / rate / (P * ranks_per_node)
    return pd.DataFrame({**{name: P * factor for name, factor in columns.items()}, "time": times})


def refusal(action, words):
    with pytest.raises(pk.PamelaError, match=words) as caught:
        action()
    return caught.value


def followed(error, words, runs):
    """The runs that the Python after these words of the advice gives."""
    (code,) = re.findall(rf"{words},? (?:use|with) (runs.*?)\.(?: [A-Z]|$)", error.remedy)
    return eval(code, {"runs": runs})  # noqa: S307


# The test


@pytest.mark.slow
def test_false_refusals_are_rare(random):
    assert sum(bool(lurking_columns(null_runs(random), ["P"])) for _ in range(300)) <= 3


@pytest.mark.slow
def test_disturbed_runs_are_not_blamed_on_nuisance_columns(random):
    tables = (null_runs(random, disturbed=True).drop(columns="commit") for _ in range(200))
    assert sum(bool(lurking_columns(runs, ["P"])) for runs in tables) <= 3


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "repeats", "power"), [(0.01, 1, 1), (0.02, 1, 0.9), (0.03, 1, 0.45), (0.03, 3, 1)])
def test_a_change_of_a_tenth_is_found_among_nuisance_columns(random, noise, repeats, power):
    tables = (with_nuisance(random, commits(random, noise, repeats=repeats)) for _ in range(30))
    assert np.mean([lurking_columns(runs, ["P"])[:1] == ["commit"] for runs in tables]) >= power


DESIGNS = {
    "exact": lambda r: commits(r, 0),
    "exact at two sizes": lambda r: commits(r, 0, sizes=2),
    "one pair far apart": lambda r: commits(r, 0.02, change=1, sizes=1),
    "only at large P": lambda r: commits(r, 0.01, change=lambda P: 0.1 * (P > 8), repeats=3),
    "only at the largest P": lambda r: commits(r, 0.01, change=lambda P: 0.5 * (P == 32)),
    "a growing overhead": lambda r: commits(r, 0.01, change=lambda P: 0.1 * P / amdahl(P)),
    "curves that cross": lambda r: commits(r, 0.005, change=lambda P: 0.04 * np.log2(P) - 0.1),
    "partly overlapping": lambda r: commits(r, 0.005, sizes=8).query("(commit == 'a') == (P < 8) or P in (8, 16)"),
    "interleaved": lambda r: commits(r, 0.005, sizes=8).query("(commit == 'a') == (P in (1, 4, 16, 64))"),
    "one after the other": lambda r: commits(r, 0, sizes=8).query("(commit == 'a') == (P < 16)"),
    "missing for the old runs": lambda r: commits(r, 0.01).replace({"a": None}),
    "on one machine of two": lambda r: pd.concat(
        [commits(r, 0.01).assign(machine="x"), commits(r, 0.05, change=0).assign(machine="y")]
    ),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_a_regression_is_found_in_any_design(random, design):
    assert lurking_columns(DESIGNS[design](random), ["P"]) == ["commit"]


@pytest.mark.parametrize("values", [("a", "b"), (2023, 2024), (False, True), (0.1, 0.2), (["-O2"], ["-O3"])])
@pytest.mark.parametrize("name", ["omega", "version", "host", "memory"])
def test_the_name_and_the_type_of_the_column_do_not_matter(random, name, values):
    runs = commits(random, 0.01, repeats=2)
    runs[name] = [values[commit == "b"] for commit in runs.pop("commit")]
    assert lurking_columns(runs, ["P"]) == [name]


@pytest.mark.parametrize("name", ["size", "omega"])
@pytest.mark.parametrize("counts", [np.tile(P, 5), np.arange(1, 31)], ids=["repeated P", "distinct P"])
def test_a_setting_with_a_new_value_in_each_run_is_found(random, name, counts):
    values = random.uniform(100, 300, len(counts))
    runs = table(counts, amdahl(counts) * values * random.lognormal(0, 0.02, len(counts)), **{name: values})
    assert lurking_columns(runs, ["P"]) == [name]


def test_two_settings_do_not_hide_each_other():
    runs = pd.DataFrame([(p, a, b) for p in (1, 2, 4) for a in "ab" for b in "xy"], columns=["P", "colour", "shape"])
    runs["time"] = amdahl(runs["P"]) * np.where((runs["colour"] == "a") == (runs["shape"] == "x"), 1.1, 1)
    assert lurking_columns(runs, ["P"]) == ["colour", "shape"]


def test_a_slow_first_repeat_and_a_tiny_effect_are_no_reason_to_refuse(random):
    runs = commits(random, 0.001, change=0.01, repeats=3)
    runs["rep"] = runs.groupby("P").cumcount()
    runs.loc[runs["rep"] == 0, "time"] *= 1.3
    assert lurking_columns(runs, ["P"]) == []


@pytest.mark.parametrize("curve", [lambda P: 10 + np.log2(P), np.sqrt, lambda P: np.maximum(100 / P, 7)])
def test_the_shape_of_the_curve_is_not_blamed_on_columns_that_follow_the_parameters(curve):
    counts = np.repeat(2 ** np.arange(8), 5)
    runs = table(counts, curve(counts), size=1000 * counts, queue=counts > 8, host=np.log2(counts) % 2)
    assert lurking_columns(runs, ["P"]) == []
    runs = pd.concat(runs.assign(N=n, time=n * runs["time"] + 5, block_size=n / runs["P"]) for n in (1, 2, 4, 8))
    assert lurking_columns(runs, ["P", "N"]) == []


def test_a_large_table_is_sampled(random):
    assert lurking_columns(with_nuisance(random, commits(random, 0.05, repeats=2000)), ["P"]) == ["commit"]


# Fits and discovery


@pytest.mark.slow
@pytest.mark.parametrize("fit", [pk.parse(AMDAHL).fit, pk.discover], ids=["fit", "discover"])
def test_each_piece_of_advice_works(random, fit):
    runs = commits(random, 0)
    runs["date"] = runs["commit"].map({"a": "2026-03-01", "b": "2026-03-02"})
    error = refusal(lambda: fit(runs), "depend on 'commit'")
    assert "by='commit'" in error.remedy
    apart = fit(runs, by="commit")
    assert apart.values == {"a": pytest.approx(FAST), "b": pytest.approx(SLOW)}
    assert apart["b"].model.reduce().time(P=100) == pytest.approx(3.3)
    assert apart.predict(P=100)["time"].tolist() == pytest.approx([3, 3.3])
    assert fit(followed(error, "choose one", runs)).values == pytest.approx(FAST)
    assert fit(followed(error, "no difference", runs)).values["work"] == pytest.approx(105)


@pytest.mark.slow
def test_nuisance_columns_change_no_result(random):
    runs = commits(random, 0.02, change=0, repeats=2)
    for fit in (pk.parse(AMDAHL).fit, pk.discover):
        assert fit(with_nuisance(random, runs)).values == fit(runs[["P", "time"]]).values


def test_a_numbered_version_is_not_discovered_as_a_size(random):
    runs = commits(random, 0).replace({"a": 1, "b": 2}).rename(columns={"commit": "version"})
    refusal(lambda: pk.discover(runs), "depend on 'version'")


@pytest.mark.slow
def test_machines_and_programs_are_fitted_apart_too(random):
    runs = commits(random, 0).rename(columns={"commit": "program"})
    runs = pd.concat([runs.assign(machine="x"), runs.assign(machine="y", time=2 * runs["time"])])
    model = pk.parse(AMDAHL)
    assert "by='program'" in refusal(lambda: model.fit(runs), "mix 2 values").remedy
    works = {label: values["work"] for label, values in model.fit(runs, by="Program").values.items()}
    assert works == pytest.approx({"x, a": 100, "x, b": 110, "y, a": 200, "y, b": 220})
    refusal(lambda: model.fit(runs, by="programme"), "no column 'programme'")
    refusal(lambda: model.fit(runs, by="program", shared=True), "cannot also share")


@pytest.mark.parametrize("sizes", [1000 * P, np.repeat([1000, 2000], 6)], ids=["weak scaling", "two sizes"])
def test_a_size_under_another_name_is_not_held_at_the_default(sizes):
    counts = np.resize(P, len(sizes))
    sizes = 3 * sizes
    runs = table(counts, 0.01 * sizes / counts, size=sizes)
    error = refusal(lambda: pk.parse(SIZED).fit(runs), "'size'")
    assert pk.parse(SIZED).fit(followed(error, "size is N", runs)).values == pytest.approx({"cost": 0.01})


@pytest.mark.parametrize("columns", [{"size": P}, {"cells": 1000 / P}, {"output_size": 7 * P}, {"cores": 24 * P}])
def test_columns_that_restate_the_parameters_are_harmless(columns):
    assert pk.parse(SIZED).fit(table(P, 10 / P, **columns)).values == pytest.approx({"cost": 0.01})


def test_a_model_of_p_alone_describes_weak_scaling():
    fit = pk.parse(AMDAHL).fit(table(P, amdahl(P), size=1000 * P))
    assert fit.values == pytest.approx(FAST)
    assert "size changes only together with P" in repr(fit)


@pytest.mark.slow
def test_no_real_series_is_refused(reference):
    folder = reference / "data" / "scaling"
    runs = pk.read_measurements(folder / "runs.csv")
    assert lurking_columns(runs, ["P"], ["program"]) == []
    more = pd.read_csv(folder / "more_runs.csv")
    assert lurking_columns(more, ["P"], ["series"]) == []
    gromacs = runs.query("program == 'gromacs1400k' and machine == 'archer'")
    assert pk.parse(AMDAHL).fit(gromacs).error < 0.2
    refusal(lambda: pk.load("stencil3d").fit(gromacs, "flops_per_cell"), "count nodes")


# Nodes and ranks


@pytest.mark.slow
@pytest.mark.parametrize(
    "runs",
    [
        on_nodes(P=1, cores=24),
        on_nodes(P=1, NTasks=24),
        on_nodes(P=1).assign(ppn=24),
        on_nodes(12, P=1, nodes=1, cores=12),
        on_nodes(4, P=1, cores=24).assign(threads=6),
        on_nodes(P=1).assign(P_unit="nodes"),
        on_nodes(nodes=1),
        on_nodes(12, nodes=1).assign(tasks_per_node=12),
    ],
    ids=lambda runs: "-".join(runs),
)
def test_nodes_are_not_taken_for_ranks(runs):
    model = pk.parse(PLACED).on("archer")
    error = refusal(lambda: model.fit(runs), "count nodes|No column")
    assert model.fit(followed(error, "the processes", runs)).values == pytest.approx({"flops": FLOPS})


@pytest.mark.slow
@pytest.mark.parametrize(
    "runs",
    [
        on_nodes(P=24, cores=24, nodes=1),
        on_nodes(P=24).assign(ppn=24),
        on_nodes(4, P=4, cores=24),
        on_nodes(4, P=4, cores=24, nodes=1),
        on_nodes(1, P=1, cores=24).assign(omp_num_threads=24),
        on_nodes(1, P=1).assign(cores=48),
        on_nodes(1, P=1).assign(tasks=1000),
    ],
    ids=lambda runs: "-".join(runs),
)
def test_ranks_and_hybrid_runs_are_fitted(runs):
    assert pk.parse(PLACED).on("archer").fit(runs).values == pytest.approx({"flops": FLOPS})


@pytest.mark.slow
def test_the_user_can_insist_that_p_counts_ranks():
    model, runs = pk.parse(PLACED), on_nodes(1, P=1, cores=24).assign(machine="archer")
    error = refusal(lambda: model.fit(runs), "count nodes")
    assert model.fit(followed(error, "does count them", runs)).values == pytest.approx({"flops": FLOPS})


def test_the_advice_to_rename_picks_the_column_of_processes():
    runs = on_nodes(job=7, nodes=1, cores=24)
    assert "{'cores': 'P'}" in refusal(lambda: pk.parse(PLACED).on("archer").fit(runs), "No column").remedy
    assert "{'nodes': 'P'}" in refusal(lambda: pk.parse(AMDAHL).fit(runs.drop(columns="cores")), "No column").remedy


# The command


@pytest.mark.slow
def test_the_command_advises_options_that_work(random, tmp_path, capsys):
    def run(text, runs, *options):
        (tmp_path / "model.pam").write_text(text)
        runs.to_csv(tmp_path / "runs.csv", index=False)
        main(["fit", str(tmp_path / "model.pam"), str(tmp_path / "runs.csv"), *options])
        return "".join(capsys.readouterr())

    def advised(*arguments):
        ways = re.findall(r"add (--.*?)\.(?: [A-Z]|$)", run(*arguments), re.MULTILINE)
        return [run(*arguments, *shlex.split(way)) for way in ways]

    apart, one, averaged = advised(AMDAHL, commits(random, 0).replace({"a": "it's old"}))
    assert "100 (" in apart and "110 (" in apart and "100 (" in one and "105 (" in averaged
    assert "0.01 (" in advised(SIZED, table(P, 30.0, size=3000 * P))[0]
    for runs in (on_nodes(P=1, cores=24), on_nodes(nodes=1), on_nodes(4, P=1, cores=24).assign(threads=6)):
        assert "1e13 (" in advised(PLACED, runs, "--machine", "archer")[0]


# The explorer


def uploaded(model, runs):
    explorer = model.explore()
    upload(explorer, "Upload timings", {"runs.csv": runs.to_csv(index=False)})
    return explorer


def answers(explorer, label):
    return parts(explorer, widgets.Dropdown, label)[0].options


@pytest.mark.slow
@pytest.mark.parametrize("column", ["commit", "region"])
def test_each_value_gets_a_panel_and_a_fit(random, drawn, column):
    runs = with_nuisance(random, commits(random, 0)).replace({"b": "<b>"}).rename(columns={"commit": column})
    explorer = uploaded(pk.parse(AMDAHL), runs)
    assert [panel.title for panel in drawn] == [f"{column} = a", f"{column} = <b>"]
    press(explorer, "Fit")
    assert [slider.value for slider in sliders(explorer, "work")] == pytest.approx([100, 110])
    assert "<b>" not in text_of(explorer)
    pd.testing.assert_frame_equal(made_by_code(explorer)["table"], explorer.table)


@pytest.mark.slow
def test_it_asks_for_a_value_if_there_are_too_many_for_panels(drawn):
    runs = pd.concat(table(P, amdahl(P) * (1 + k / 10), commit=f"c{k}") for k in range(15))
    explorer = uploaded(pk.parse(AMDAHL), runs)
    assert "depend on &#x27;commit&#x27;" in text_of(explorer) and drawn[0].measured is None
    for k in (10, 5):
        choose(explorer, "runs", f"only commit = c{k}")
        assert drawn[0].measured.middle == pytest.approx(amdahl(P) * (1 + k / 10))
    assert "by=" not in refusal(lambda: pk.parse(AMDAHL).explore(runs), "depend on 'commit'").remedy


@pytest.mark.slow
def test_it_asks_whether_a_size_is_the_parameter():
    explorer = uploaded(pk.parse(SIZED), table(P, 30.0, size=3000 * P))
    choose(explorer, "runs", "size is N")
    explorer.fit()
    assert float(explorer.model.parameters["cost"].value) == pytest.approx(0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runs", "first"),
    [
        (on_nodes(job=7, nodes=1, cores=24), "cores"),
        (on_nodes(P=1, cores=24), "cores"),
        (on_nodes(nodes=1), "nodes × 24"),
        (on_nodes(P=1).assign(P_unit="nodes"), "P × 24"),
    ],
)
def test_the_question_of_p_offers_processes_first(runs, first):
    explorer = uploaded(pk.parse(PLACED), runs.assign(machine="archer"))
    assert "Which one is P?" in text_of(explorer) and answers(explorer, "column for P")[0] == first
    choose(explorer, "column for P", first)
    explorer.fit()
    assert float(explorer.model.parameters["flops"].value) == pytest.approx(FLOPS)
