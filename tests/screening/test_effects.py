import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pamelakit as pk


def planted(design, repeats=1, noise=0.0, seed=0):
    """The effects are a = 6, b = -4 and a:b = 2."""
    table = pd.concat([design] * repeats, ignore_index=True)
    errors = np.random.default_rng(seed).normal(0, noise, len(table))
    return table.assign(time=50 + 3 * table["a"] - 2 * table["b"] + table["a"] * table["b"] + errors)


def significant(screening):
    return set(screening.effects.index[screening.effects["significant"]])


@pytest.mark.parametrize(("repeats", "method"), [(1, "Lenth's method"), (3, "replicates")])
def test_an_effect_is_the_mean_at_high_less_the_mean_at_low(repeats, method):
    table = planted(pk.design(5, 5), repeats, 0.3)
    screening = pk.effects(table.sample(frac=1, random_state=0))
    assert (screening.method, significant(screening), len(screening.effects)) == (method, {"a", "b", "a:b"}, 15)
    assert list(screening.effects.index[:3]) == ["a", "b", "a:b"]
    for term, effect in screening.effects["effect"].items():
        means = table["time"].groupby(table[term.split(":")].prod(axis=1)).mean()
        assert effect == pytest.approx(means[1] - means[-1])


def test_one_factor_is_students_test():
    table = pd.DataFrame({"flag": ["off"] * 4 + ["on"] * 6, "time": [5, 6, 5.5, 5.2, 4, 4.4, 5.1, 3.9, 4.2, 4.8]})
    expected, row = stats.ttest_ind(table["time"][4:], table["time"][:4]), pk.effects(table).effects.loc["flag"]
    assert (row["effect"] / row["stderr"], row["p"]) == pytest.approx(tuple(expected))


def test_lenths_error_is_worked_by_hand():
    design, effects = pk.design(7, 3), np.array([20, 1, -2, 3, -4, 5, 6])
    screening = pk.effects(design.assign(time=100 + design @ effects / 2))
    # The median size is 4, so 20 is past 2.5 * 1.5 * 4, and the median of the rest is 3.5.
    assert screening.effects["stderr"].tolist() == pytest.approx([1.5 * 3.5] * 7)


def test_the_verdict_has_the_critical_value_that_ye_and_hamada_tabulate():
    effects = pk.effects(planted(pk.design(5, 5), noise=1)).effects
    assert (effects["margin"] / effects["stderr"]).iloc[0] == pytest.approx(4.24, abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        pk.design(7, 3),
        pk.design(5, 5),
        pk.design(5, kind="full"),
        pk.design(8, kind="plackett-burman"),
        pd.concat([pk.design(4)] * 2),
        pd.concat([pk.design(4, kind="full"), pk.design(4).head(4) * 0]),
    ],
    ids=["III", "V", "full", "plackett-burman", "replicated", "centred"],
)
def test_pure_noise_seldom_gives_any_effect(design):
    chance, trials = np.random.default_rng(1), 160
    alarms = sum(
        bool(significant(pk.effects(design.assign(time=chance.normal(9, 1, len(design)))))) for _ in range(trials)
    )
    assert stats.binom.ppf(0.005, trials, 0.05) <= alarms <= stats.binom.ppf(0.995, trials, 0.05)


def test_natural_units_and_centre_points():
    design = pd.concat([pk.design(3), pk.design(3).head(4) * 0], ignore_index=True)
    table = planted(design, noise=0.05)
    table["time"] += 5 * (table["a"] == 0)
    natural = table.assign(a=table["a"] * 0.1 + 0.2, b=table["b"] * 8 + 24, c=table["c"] * 3 - 10)
    screening = pk.effects(natural)
    pd.testing.assert_frame_equal(screening.effects, pk.effects(table).effects)
    assert screening.effects["effect"][["a", "b"]].tolist() == pytest.approx([6, -4], abs=0.1)
    assert screening.levels["b"] == (16, 32) and screening.curvature == pytest.approx(5, abs=0.1)
    assert "curved" in repr(screening)


def test_words_are_levels_and_a_missing_run_is_fitted_around():
    table = planted(pk.design(3), 2, 1e-6)
    table = table.assign(a=table["a"].map({-1: " Low", 1: "high"}), b=table["b"] > 0, run=range(16))
    table.loc[3, "time"] = np.nan
    screening = pk.effects(table)
    assert screening.effects["effect"][["a", "b", "a:b"]].tolist() == pytest.approx([6, -4, 2], abs=1e-4)
    assert "least squares" in repr(screening) and "no response" in repr(screening)


@pytest.mark.parametrize(
    "pair",
    ["8 GB/16 GB", "512K/2M", "5%/10%", "1 thread/16 threads", "500 ms/2 s", "L/H", "min/max", "None/gzip", "–/+"],
)
@pytest.mark.parametrize("kind", ["str", "category"])
def test_typed_levels_have_their_natural_order(pair, kind):
    table = planted(pk.design(3), 2, 1e-3)
    screening = pk.effects(
        table.assign(a=table["a"].map(dict(zip((-1, 1), pair.split("/"), strict=True))).astype(kind))
    )
    assert screening.effects["effect"]["a"] == pytest.approx(6, abs=0.01) and not screening.notes


def test_signs_remarks_durations_and_words_in_no_order():
    table = planted(pd.concat([pk.design(3), pk.design(3).head(2) * 0], ignore_index=True), 2, 1e-3)
    typed = table.assign(a=table["a"].map({-1: "-", 0: "0", 1: "+"}), time=pd.to_timedelta(table["time"], "s"))
    typed["remark"] = pd.Series({3: "fan", 7: "rerun"})
    assert pk.effects(typed).effects["effect"][["a", "b"]].tolist() == pytest.approx([6, -4], abs=0.01)
    table = planted(pk.design(3))
    assert "'clang' is taken as the low" in repr(pk.effects(table.assign(c=table["c"].map({-1: "gcc", 1: "clang"}))))


@pytest.mark.slow
@pytest.mark.parametrize("deviation", [0.3, 0.6, 1])
def test_rounded_noise_seldom_gives_any_effect(deviation):
    chance, design = np.random.default_rng(2), pk.design(5, 5)
    tables = (design.assign(time=chance.normal(20.3, deviation, 16).round()) for _ in range(150))
    assert sum(bool(significant(pk.effects(table))) for table in tables) <= 12


def test_a_slow_block_is_not_noise():
    table = planted(pk.design(3), 3, 0.2).assign(block=np.repeat([1, 2, 3], 8))
    slowed = pk.effects(table.assign(time=table["time"] + 40 * table["block"]))
    pd.testing.assert_frame_equal(slowed.effects, pk.effects(table).effects)


def test_an_aliased_interaction_says_so():
    effects = pk.effects(planted(pk.design(4), 2, 0.1)).effects
    assert effects.loc["a:b", "aliases"] == "c:d" and "c:d" not in effects.index


def test_too_few_runs_are_inconclusive():
    screening = pk.effects(pd.DataFrame({"a": [0, 1], "time": [1.0, 9.0]}))
    assert (screening.conclusive, significant(screening)) == (False, set())
    assert screening.effects["effect"]["a"] == pytest.approx(8)


def test_the_nist_ceramic_strength(reference):
    truth = json.loads((reference / "data/truth.json").read_text())["doe/ceramic.csv"]["published"]["sum_of_squares"]
    path = reference / "data/doe/ceramic.csv"
    for screening in (pk.effects(path, "Y"), pk.effects(pd.read_csv(path), "Y")):
        for term, squares in truth.items():
            assert 8 * screening.effects["effect"][term.replace("*", ":")] ** 2 == pytest.approx(squares, abs=0.01)
        assert list(screening.effects.index[:3]) == ["X4", "X5", "X3"] and {"X4", "X5"} <= significant(screening)


def test_the_nist_catapult(reference):
    truth = json.loads((reference / "data/truth.json").read_text())["doe/catapult.csv"]["published"]
    names = {"h": "height", "s": "start", "b": "bands", "l": "length", "e": "stop", "b*l": "bands:length"}
    screening = pk.effects(reference / "data/doe/catapult.csv", "distance")
    for short, name in names.items():
        assert screening.effects["effect"][name] / 2 == pytest.approx(truth["coded_coefficients"][short], abs=0.001)
    assert set(screening.effects.index[:6]) == set(names.values())
    # NIST's first model tests each term by itself, and passes the five main effects.
    assert set(screening.effects.query("p_alone < 0.05").index) == set(names.values()) - {"bands:length"}
    assert significant(screening) == {"bands", "length"} and "`height`, `stop`, `start`" in screening.summary


@pytest.mark.parametrize("response", ["time", "Yield"])
@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv(index=False).encode(),
        lambda table: table.to_csv(index=False, sep=";", decimal=",").encode("utf-8-sig"),
        lambda table: ("Our runs\n\n" + table.to_csv(index=False, sep="\t") + "\n\n").encode("utf-16"),
    ],
)
def test_a_saved_table_gives_the_same(tmp_path, save, response):
    table = planted(pk.design(3), 2, 0.4).round(4).rename(columns={"time": response})
    (tmp_path / "runs.csv").write_bytes(save(table))
    pd.testing.assert_frame_equal(
        pk.effects(tmp_path / "runs.csv", response.lower()).effects, pk.effects(table, response).effects
    )


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        (lambda table: table, {"response": "tiem"}, "Did you mean 'time'"),
        (lambda table: table.assign(time="slow"), {}, "not a number"),
        (lambda table: table.assign(time=np.inf), {}, "not a number"),
        (lambda table: table.assign(time=np.nan), {}, "cannot tell the factors"),
        (lambda table: table.head(0), {}, "0 factors"),
        (lambda table: table.assign(a=range(8)), {"factors": ["a"]}, "needs two"),
        (lambda table: table.assign(a=[1, 2, 3, 1, 2, 3, 1, 2], b=[1, 1, 1, 2, 2, 2, 3, 3]), {}, "three levels"),
        (lambda table: table.assign(a=[1, 2, None, 1, 2, 1, 1, 2]), {}, "no value in row 2"),
        (lambda table: table.head(3).assign(c=[1, 1, 2], d=[1, 2, 2], e=[2, 1, 1]).iloc[:1], {}, "0 factors"),
        (lambda table: table.to_numpy(), {}, "Give a DataFrame"),
        (lambda table: table, {"alpha": 5}, "alpha"),
    ],
)
def test_bad_tables_are_refused(change, keywords, message):
    with pytest.raises(pk.PamelaError, match=message):
        pk.effects(change(planted(pk.design(3))), **keywords)


@pytest.mark.slow
def test_the_plots_show_the_figures_and_names_stay_text():
    name = "<b>$x_{$"
    screening = pk.effects(planted(pk.design(3), 2, 0.1).rename(columns={"c": name}))
    sizes = screening.effects["effect"].abs().tolist()
    assert [bar.get_width() for bar in screening.plot().axes[0].patches] == sizes
    points = screening.plot(kind="half-normal").axes[0].collections[0].get_offsets()
    assert points[:, 0].tolist() == sizes and points[0, 1] == pytest.approx(stats.norm.ppf(0.5 + 5.5 / 12))
    lines = screening.plot(kind="interaction").axes[0].lines
    np.testing.assert_allclose([line.get_ydata() for line in lines], [[50, 54], [44, 52]], atol=0.2)
    assert screening.plot(term=f"a:{name}").png().startswith(b"\x89PNG")
    assert name not in screening._repr_html_() and "&lt;b&gt;" in screening._repr_html_()
    with pytest.raises(pk.PamelaError, match="no interaction"):
        screening.plot(term="a")
