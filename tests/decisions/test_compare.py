"""Comparisons and blocked effects, against planted changes and SciPy's tests."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pamelakit as pk
from tests.helpers.examples import refused

SIZES = 2 ** np.arange(6)


def runs(seed, factor=1.0, repeats=5, noise=0.03, sizes=SIZES):
    counts = np.repeat(sizes, repeats)
    factors = factor(counts) if callable(factor) else factor
    time = (2 + 100 / counts) * factors * np.exp(np.random.default_rng(seed).normal(0, noise, len(counts)))
    return pd.DataFrame({"P": counts, "time": time})


def kinds(result):
    return [note.kind for note in result.notes]


@pytest.mark.parametrize(("factor", "verdict"), [(1.1, "slower"), (0.9, "faster"), (1, "can't tell")])
def test_a_planted_change_is_found(factor, verdict):
    comparison = pk.compare(runs(0), runs(1, factor))
    low, high = comparison.interval
    assert (comparison.verdict, comparison.scaling, comparison.measure) == (verdict, "can't tell", "run time")
    assert low < factor - 1 < high < low + 0.06
    assert comparison.table["P"].tolist() == list(SIZES)
    assert (comparison.runs_needed is None) == (factor != 1)


@pytest.mark.slow
def test_false_alarms_are_rare():
    assert sum(pk.compare(runs(2 * seed), runs(2 * seed + 1)).verdict != "can't tell" for seed in range(60)) <= 3


@pytest.mark.parametrize("repeats", [(5, 5), (3, 8)])
def test_one_size_gets_student_s_or_welch_s_interval(repeats):
    before, after = runs(0, 1, repeats[0], sizes=[4]), runs(1, 1.1, repeats[1], sizes=[4])
    test = stats.ttest_ind(np.log(after["time"]), np.log(before["time"]), equal_var=repeats[0] == repeats[1])
    assert pk.compare(before, after).interval == pytest.approx(np.expm1(test.confidence_interval(0.99)))


def test_one_run_a_side_at_several_sizes_gets_the_paired_interval():
    before, after = runs(0, repeats=1), runs(1, 1.2, repeats=1)
    test = stats.ttest_rel(np.log(after["time"]), np.log(before["time"]))
    assert pk.compare(before, after).interval == pytest.approx(np.expm1(test.confidence_interval(0.99)))


def test_one_run_a_side_decides_nothing_unless_the_noise_is_known():
    before, after = pd.DataFrame({"time": [10.13]}), pd.DataFrame({"time": [20.26]})
    comparison = pk.compare(before, after)
    assert (comparison.verdict, comparison.change) == ("can't tell", pytest.approx(1))
    assert comparison.runs_needed > 1
    assert pk.compare(before, after, noise=0.03).verdict == "slower"


def test_times_in_whole_seconds_are_not_taken_for_exact():
    assert pk.compare(pd.DataFrame({"time": [20] * 4}), pd.DataFrame({"time": [21] * 4})).verdict == "can't tell"
    assert pk.compare(pd.DataFrame({"time": [20] * 4}), pd.DataFrame({"time": [30] * 4})).verdict == "slower"


def test_the_runs_that_are_asked_for_give_a_power_of_90_per_cent():
    before = runs(0, noise=0, repeats=1)
    comparison = pk.compare(before, before.assign(time=1.02 * before["time"]), noise=0.03)
    # This is the textbook's size for two normal samples, shared among six sizes.
    needed = 2 * ((stats.norm.ppf(0.995) + stats.norm.ppf(0.9)) * 0.03 / np.log(1.02)) ** 2 / 6
    assert (comparison.verdict, comparison.runs_needed) == ("can't tell", np.ceil(needed))


def test_a_change_in_the_scaling_is_named():
    comparison = pk.compare(runs(0), runs(1, lambda P: (P / 32**0.5) ** 0.1))
    assert (comparison.scaling, comparison.verdict, comparison.regressed) == ("worse", "can't tell", True)
    assert comparison.table["verdict"].iloc[[0, -1]].tolist() == ["faster", "slower"]
    assert pk.compare(runs(0), runs(1, lambda P: P**-0.05)).scaling == "better"


def test_a_loss_at_one_size_is_found_there():
    comparison = pk.compare(runs(0), runs(1, lambda P: np.where(P == 8, 1.2, 1)))
    assert comparison.verdict == "slower"
    assert comparison.table.query("verdict == 'slower'")["P"].tolist() == [8]


def test_disturbed_runs_are_left_out_but_a_new_habit_of_stalling_is_not():
    before = runs(0)
    before.loc[[3, 17], "time"] *= 3
    comparison = pk.compare(before, runs(1, 1.1))
    assert (comparison.verdict, comparison.change) == ("slower", pytest.approx(0.1, abs=0.02))
    assert comparison.notes[0].amount == 2

    stalling = runs(1, repeats=10)
    stalling.loc[::4, "time"] *= 3
    assert pk.compare(runs(0, repeats=10), stalling).verdict == "slower"


def test_a_run_with_no_repeat_is_not_trusted_where_others_were_disturbed():
    before = runs(0, repeats=10)
    before.loc[[3, 17, 44], "time"] *= 2
    after = runs(1, lambda P: np.where(P == 8, 2, 1), repeats=1)
    assert not pk.compare(before, after).regressed
    assert pk.compare(runs(0, repeats=10), after).regressed


def test_a_run_that_stopped_early_does_not_make_the_others_look_disturbed():
    after = runs(1)
    after.loc[7, "time"] /= 20
    comparison = pk.compare(runs(0), after)
    assert (comparison.verdict, kinds(comparison)) == ("can't tell", ["stopped-early"])


def test_the_tolerance_lets_a_small_change_pass():
    comparison = pk.compare(runs(0, noise=0.002), runs(1, 1.01, noise=0.002), tolerance=0.02)
    assert (comparison.verdict, comparison.runs_needed) == ("can't tell", None)


def test_like_is_paired_with_like():
    def grid(seed, commit, repeats):
        parts = [runs(seed + N, N, count).assign(N=N) for N, count in zip((1, 10), repeats, strict=True)]
        table = pd.concat(parts).assign(commit=commit, cores=lambda each: 4 * each["P"])
        return table.assign(run=range(len(table)), energy=table["time"] * 90, mystery=1 / table["time"])

    after = pd.concat([grid(20, "b2", (2, 6)), grid(40, "b2", (1, 1)).assign(P=3, cores=12)])
    comparison = pk.compare(grid(0, "a1", (6, 2)), after.sample(frac=1, random_state=0).astype({"N": float}))
    assert list(comparison.table)[:3] == ["P", "N", "before"]
    assert (comparison.verdict, len(comparison.table)) == ("can't tell", 12)
    assert kinds(comparison) == ["unpaired-runs", "sides-differ"]


def test_rows_that_are_regions_are_not_called_run_times():
    def regions(seed, factor):
        parts = {"solve": runs(seed, factor), "output": runs(seed + 1), "idle": runs(seed, 0)}
        return pd.concat(table.assign(region=name) for name, table in parts.items())

    comparison = pk.compare(regions(0, 1), regions(2, 1.3))
    assert comparison.measure == "time of a region"
    assert set(comparison.table.query("verdict == 'slower'")["region"]) == {"solve"}


def test_two_machines_are_compared_at_equal_sizes():
    before = runs(0).assign(machine="old", cores=lambda each: 24 * each["P"])
    after = runs(1, 0.5).assign(machine="new", cores=lambda each: 48 * each["P"])
    assert pk.compare(before, after).change == pytest.approx(-0.5, abs=0.02)


def test_runs_that_are_not_alike_are_refused():
    with refused("If P is what you changed, pass on=[]"):
        pk.compare(runs(0, sizes=[4]), runs(1, sizes=[8]))
    assert pk.compare(runs(0, sizes=[4]), runs(1, sizes=[8]), on=[]).verdict == "faster"
    with refused("N is '1' before, and '2' after"):
        pk.compare(runs(0).assign(N=1), runs(1).assign(N=2))
    with refused("Only one side has the column 'N'"):
        pk.compare(pd.concat([runs(0).assign(N=1), runs(1).assign(N=2)]), runs(2))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({"confidence": 95}, "such as 0.95"), ({"tolerance": 2}, "such as 0.02"), ({"on": "Q"}, "column 'Q'")],
)
def test_mistakes_are_refused(arguments, words):
    with refused(words):
        pk.compare(runs(0), runs(1), **arguments)


@pytest.mark.slow
def test_traces_show_the_region_that_got_slower():
    program = pk.parse("""
        numeric parameter t
        process solve = delay(uniform(0.98, 1.02) * t)
        process output = delay(uniform(0.98, 1.02))
        process step = solve ; output
        process main = par (p = 1, 2) step""")
    before, after = (
        [program.bind(t=t).simulate(seed=4 * t + seed, trace=True).trace for seed in range(4)] for t in (4, 5)
    )
    comparison = pk.compare(before, after)
    assert (comparison.verdict, comparison.change) == ("slower", pytest.approx(0.2, abs=0.02))
    assert comparison.regions.set_index("region")["verdict"].to_dict() == {"solve": "slower", "output": "can't tell"}
    assert comparison.table["region"].tolist() == ["(whole run)", "solve", "output"]
    assert "largest difference is in `solve`" in pk.compare(before[0], after[0]).summary


def cachegrind(path, solve):
    path.write_text(
        f"cmd: ./app\nevents: Ir\nfl=a.c\nfn=solve\n1 {solve}\nfn=output\n2 1000\nsummary: {solve + 1000}\n"
    )
    return pk.read_profile(path)


def test_profiles_with_no_times_say_what_was_compared(tmp_path):
    before = [cachegrind(tmp_path / "a", count) for count in (9000, 9001)]
    after = [cachegrind(tmp_path / "b", count) for count in (12000, 12002)]
    comparison = pk.compare(before, after)
    assert (comparison.measure, comparison.verdict, comparison.regions["region"][0]) == (
        "instructions",
        "slower",
        "solve",
    )
    assert comparison.change == pytest.approx(0.3, abs=1e-3)
    with refused("only with other profiles"):
        pk.compare(before, runs(0))


def versions(factor, sizes=SIZES):
    old, new = runs(0, 1, 3, 0.01, sizes), runs(1, factor, 3, 0.01, sizes)
    return pd.concat([old.assign(version="old"), new.assign(version="new")], ignore_index=True)


@pytest.mark.parametrize("sizes", [SIZES, [1, 8, 64]])
@pytest.mark.parametrize("arguments", [{}, {"block": "P"}, {"factors": ["version"]}])
def test_effects_blocks_on_the_size(sizes, arguments):
    table = versions(1.1, sizes)
    (effect,) = pk.effects(table, **arguments).effects.itertuples()
    assert (effect.Index, effect.significant) == ("version", True)
    assert effect.effect == pytest.approx(table["time"].mean() * 0.1 / 1.05, rel=0.15)
    assert not pk.effects(versions(1, sizes), **arguments).effects["significant"].any()


def test_blocks_with_unequal_runs_show_no_false_effect():
    table = versions(1).drop(index=[0, 1, 3, 4, 33, 34])
    assert not pk.effects(table).effects["significant"].any()
    assert not pk.effects(versions(1.1), block=[]).effects["significant"].any()


def study(solve, seed):
    program = pk.parse("""
        numeric parameter P  numeric parameter s  numeric parameter t
        process solve = delay(uniform(0.99, 1.01) * t * s / P)
        process main = par (p = 1, P) solve""")
    points = [(P, s) for P in (2, 4) for s in (1, 3)] * 2
    models = [program.bind(P=P, s=s, t=solve) for P, s in points]
    traces = [each.simulate(seed=seed + place, trace=True).trace for place, each in enumerate(models)]
    return pk.read_study(traces, parameters={"s": [s for _, s in points]})


@pytest.mark.slow
def test_studies_are_paired_by_their_parameters_and_say_whether_time_or_work_was_compared():
    before, after = study(1, 0), study(1.2, 10)
    comparison = pk.compare(before, after)
    assert (comparison.measure, comparison.verdict, comparison.regions["region"][0]) == ("run time", "slower", "solve")
    assert list(comparison.table)[:3] == ["P", "s", "region"]
    assert pk.compare(before, after.runs).change == comparison.change

    # This is what a study with more ranks than cores holds.
    only_work = replace(after, data=tuple(replace(run, time=np.nan) for run in after.data))
    for other in (only_work, only_work.runs):
        comparison = pk.compare(before, other)
        assert (comparison.measure, comparison.change) == ("work", pytest.approx(0.2, abs=0.01))
        assert "the work changed" in comparison.summary
        assert "not-run-time" in kinds(comparison)
    with refused("Record both sides in the same way"):
        pk.compare(runs(0), only_work)


def test_a_run_that_stopped_early_does_not_hide_a_change():
    after = runs(1, 1.1)
    after.loc[3, "time"] = 0.05
    comparison = pk.compare(runs(0), after)
    assert (comparison.verdict, kinds(comparison)) == ("slower", ["stopped-early"])
    assert comparison.change == pytest.approx(0.1, abs=0.02)


def test_a_change_that_reverses_with_size_leads_the_summary():
    comparison = pk.compare(runs(0), runs(1, lambda P: np.where(P < 32, 0.7, 1.3)))
    assert comparison.summary.startswith("Slower at some sizes, and faster at others.")
    assert comparison.regressed


@pytest.mark.parametrize(("old", "new"), [("np", "ranks"), ("P", "ranks"), ("nodes", "P")])
def test_a_count_may_have_another_name_on_each_side(old, new):
    comparison = pk.compare(runs(0).rename(columns={"P": old}), runs(1, 1.1).rename(columns={"P": new}))
    assert comparison.change == pk.compare(runs(0), runs(1, 1.1)).change


@pytest.mark.parametrize(("old", "new"), [("np", "ranks"), ("P", "ranks"), ("nodes", "ranks"), ("N", "size")])
def test_other_sizes_under_other_names_are_not_alike(old, new):
    with pytest.raises(pk.PamelaError, match=r"matches a run after|unclear how to pair"):
        pk.compare(runs(0, sizes=[4]).rename(columns={"P": old}), runs(1, sizes=[16]).rename(columns={"P": new}))


def test_plain_times_are_repeats():
    comparison = pk.compare([10.0, 10.1, 9.9], pd.Series([11.0, 11.11, 10.89]), tolerance="2%")
    assert (comparison.verdict, comparison.change) == ("slower", pytest.approx(0.1))


def test_a_region_that_goes_unmarked_does_not_make_its_caller_slower():
    def with_regions(table, **shares):
        table = table.assign(**{f"time: {name}": table["time"] * share for name, share in shares.items()})
        table.attrs["region_metric"] = "exclusive"
        return table

    before = with_regions(runs(0), solve=0.3, inner=0.1, output=0.2)
    after = with_regions(runs(1), solve=0.4, output=0.5)
    verdicts = pk.compare(before, after).regions.set_index("region")["verdict"]
    assert (verdicts["solve"], verdicts["output"]) == ("can't tell", "slower")
