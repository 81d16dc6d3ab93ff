import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image
from scipy import optimize, stats

import pamelakit as pk
from tests.helpers.examples import REPAIR, model, refused

P = 2 ** np.arange(9)


def curve(expression, unknowns):
    return model(f"process main = delay({expression})", f"P {unknowns}")


def runs_of(times, noise=0.0, seed=0, **columns):
    jitter = 1 + noise * np.random.default_rng(seed).normal(size=len(times))
    return pd.DataFrame({"P": P[: len(times)], **columns, "time": times * jitter})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expression", "planted", "times"),
    [
        ("a + b / P", {"a": 1, "b": 100}, 1 + 100 / P),
        ("max(a / P, b)", {"a": 100, "b": 5}, np.maximum(100 / P, 5)),
        ("max(a / P, b, c * P)", {"a": 1e-4, "b": 5e-6, "c": 5e-8}, 1e-6 * np.maximum(np.maximum(100 / P, 5), P / 20)),
        ("max(a / P + b, c * sqrt(P))", {"a": 3e5, "b": 2e3, "c": 900}, np.maximum(3e5 / P + 2e3, 900 * np.sqrt(P))),
        (
            "1e9 / a / P + b * log2(P) + 1e6 * P / c",
            {"a": 2e10, "b": 2e-4, "c": 1e11},
            0.05 / P + 2e-4 * np.log2(P) + P / 1e5,
        ),
        ("a / P^b + c", {"a": 30, "b": 0.7, "c": 1}, 30 / P**0.7 + 1),
        ("a * (1 + K div P) + b * min(P, K)", {"a": 2, "b": 0.1, "K": 37}, 2 * (1 + 37 // P) + 0.1 * np.minimum(P, 37)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_planted_values_come_back(expression, planted, times):
    fit = curve(expression, " ".join(planted)).fit(runs_of(times))
    assert fit.values == pytest.approx(planted, rel=1e-5)
    assert fit.notes == ()
    assert fit.model.reduce().time(P=P) == pytest.approx(times, rel=1e-6)


@pytest.mark.slow
def test_contention_is_fitted_by_its_run_time_or_on_request_by_its_bound():
    repair = model(REPAIR.replace("10", "think").replace("0.1", "serve"), "think serve").bind(N=50)
    exact = np.maximum(50 * 4.25 + 0.25 * (P - 1), 4 + 50 * 0.25 * P)
    assert repair.fit(runs_of(exact)).values == pytest.approx({"think": 4, "serve": 0.25}, rel=1e-3)
    fit = repair.fit(runs_of(np.maximum(50 * 4.25, 50 * 0.25 * P)), method="bound")
    assert (fit.values, fit.method) == (pytest.approx({"think": 4, "serve": 0.25}), "bound")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_scipy_s_non_negative_least_squares(seed):
    """It does so among the terms that it keeps, and the intervals hold the fit with all of them."""
    runs = runs_of(100 / P + 0.3, noise=0.05, seed=seed)
    design = np.column_stack([1 / P, np.ones(len(P)), P, np.log2(P)]) / runs["time"].to_numpy()[:, None]
    fit = curve("a / P + b + c * P + d * log2(P)", "a b c d").fit(runs)
    values, (low, high) = np.array(list(fit.values.values())), np.transpose(list(fit.intervals.values()))
    assert np.count_nonzero(values) == 2
    assert values[values > 0] == pytest.approx(optimize.nnls(design[:, values > 0], np.ones(len(P)))[0], rel=1e-3)
    with_all = optimize.nnls(design, np.ones(len(P)))[0]
    assert (low <= with_all).all() and (with_all <= high).all()


def test_intervals_of_a_linear_model_are_the_textbook_ones():
    runs = runs_of(100 / P + 2, noise=0.03)
    design = np.column_stack([1 / P, np.ones(len(P))]) / runs["time"].to_numpy()[:, None]
    best, (squares,), *_ = np.linalg.lstsq(design, np.ones(len(P)))
    half = stats.t.ppf(0.95, 7) * np.sqrt(squares / 7 * np.diag(np.linalg.inv(design.T @ design)))
    ends = np.array(list(curve("a / P + b", "a b").fit(runs).intervals.values()))
    assert ends - best[:, None] == pytest.approx(np.column_stack([-half, half]), rel=0.02)


@pytest.mark.slow
def test_intervals_and_bands_cover_the_truth():
    kinked, inside, held = curve("max(a / P, b)", "a b"), 0, 0
    for seed in range(40):
        fit = kinked.fit(runs_of(np.maximum(100 / P, 3), noise=0.05, seed=seed))
        inside += fit.intervals["b"][0] < 3 < fit.intervals["b"][1]
        band = fit.predict(P=np.full(50, 8))
        new_runs = 12.5 * (1 + 0.05 * np.random.default_rng(seed + 100).normal(size=50))
        held += band["low"].lt(new_runs).mul(band["high"].gt(new_runs)).mean()
    assert inside >= 32
    assert 0.84 < held / 40 < 0.97


def test_bands_widen_away_from_the_data():
    band = curve("a / P", "a").fit(runs_of(100 / P[:6], noise=0.03)).predict(P=[8, 64, 1024, 10**6])
    assert list(band) == ["P", "time", "low", "high"]
    assert (np.diff(band["high"] / band["low"]) > 0).all()


def test_a_term_hidden_under_a_max_is_named_and_opens_the_band():
    fit = curve("max(a / P, b)", "a b").fit(runs_of(100 / P[:5]))
    assert fit.undetermined == ("b",)
    assert fit.intervals["b"] == pytest.approx((0, 6.25), rel=0.01)
    assert "cannot determine b" in repr(fit)
    far = fit.predict(P=1000).iloc[0]
    assert (far["low"], far["high"]) == pytest.approx((0.1, 6.25), rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("expression", ["a * b / P + c", "(a + b) / P + c"])
def test_unknowns_that_only_matter_together_are_named(expression):
    fit = curve(expression, "a b c").fit(runs_of(100 / P + 2, noise=0.02))
    assert fit.undetermined == ("a", "b")
    assert fit.predict(P=10)["high"][0] == pytest.approx(12, rel=0.1)


def test_too_few_runs_promise_nothing():
    fit = curve("a / P + b", "a b").fit(runs_of(np.array([11.0, 6.0])))
    assert fit.values == pytest.approx({"a": 10, "b": 1})
    assert "nothing tests the model" in repr(fit)
    assert fit.predict(P=4).iloc[0].tolist() == pytest.approx([4, 3.5, 0, np.inf])


def test_caveats():
    assert "may lack a term" in repr(curve("a / P", "a").fit(runs_of(100 / P + 5)))
    capped = model("numeric parameter a in 1..50 process main = delay(a / P)", "P").fit(runs_of(55 / P))
    assert capped.values == {"a": 50}
    assert "end of its range" in repr(capped)
    mixed = pd.concat([runs_of(100 / P, size=1), runs_of(800 / P, size=2)])
    with refused("depend on 'size'"):
        curve("a / P", "a").fit(mixed)


@pytest.mark.slow
def test_the_most_serious_note_comes_first_and_keeps_its_kind_under_a_label():
    runs = pd.concat([runs_of(100 / P[:5], machine="good"), runs_of(100 / P[:5] ** 2, machine="bad")])
    notes = curve("max(a / P, b)", "a b").fit(runs).notes
    assert [(note.split(":")[0], note.kind, note.about) for note in notes] == [
        ("bad", "poor-fit", ()),
        ("good", "undetermined", ("b",)),
        ("bad", "undetermined", ("a", "b")),
    ]


@pytest.mark.slow
def test_each_machine_is_fitted_and_its_label_stays_text():
    labels = {"<b>$x$": 100, "_fast": 10}
    runs = pd.concat([runs_of(work / P + 1, machine=label) for label, work in labels.items()]).rename(
        columns={"P": "p"}
    )
    fit = curve("a / P + b", "a b").fit(runs)
    assert fit.values == {label: pytest.approx({"a": work, "b": 1}) for label, work in labels.items()}
    assert fit["_fast"].model.reduce().time(P=10) == pytest.approx(2)
    assert fit.predict(P=10).set_index("machine")["time"].to_dict() == pytest.approx({"<b>$x$": 11, "_fast": 2})
    with refused("a model for each machine"):
        _ = fit.model
    assert "<b>" not in fit._repr_html_()
    for figure in (fit.plot(), fit.plot(Figure().add_subplot()).figure):
        assert {text.get_text() for text in figure.findobj(Text) if not text.get_parse_math()} >= labels.keys()
    assert Image.open(io.BytesIO(fit.plot().png())).width > 800


def test_defaults_are_held_unless_freed_and_a_steady_column_carries_over():
    sized = model("numeric parameter b = 1 process main = delay(a * N / P + b)", "P N a")
    runs = runs_of(64 * 2 / P + 3, N=64)
    assert list(sized.fit(runs).values) == ["a"]
    fit = sized.fit(runs, free=["a", "b"])
    assert fit.predict(P=4)["time"][0] == pytest.approx(35)
    assert fit.model.bind(P=4).simulate().time == pytest.approx(35)
    assert fit.predict(P=4, N=128)["time"][0] == pytest.approx(67)


@pytest.mark.parametrize(
    ("change", "free", "words"),
    [
        (lambda runs: runs.rename(columns={"P": "nodes"}), None, "columns={'nodes': 'P'}"),
        (lambda runs: runs.assign(time=0.0), None, "time of 0"),
        (lambda runs: runs.assign(P=np.nan), None, "P is 'nan'"),
        (lambda runs: runs.assign(region=list("aabbaabba")), None, "mix 2 values of 'region'"),
        (lambda runs: runs, ["A"], "Did you mean 'a'?"),
        (lambda runs: runs, ["P"], "cannot be free"),
        (lambda runs: runs, [], "nothing to fit"),
        (lambda runs: runs.assign(P=0), None, "Division by zero"),
    ],
)
def test_refusals(change, free, words):
    with refused(words):
        curve("a / P", "a").fit(change(runs_of(1 / P)), free)


@pytest.mark.slow
def test_real_runs_fit_to_about_a_tenth(reference):
    runs = pk.read_measurements(reference / "data" / "scaling" / "runs.csv")
    fit = curve("max(a / P, b * P^(1/3))", "a b").fit(runs[runs["program"] == "opensbli512"])
    assert len(fit.machines) == 4
    assert max(fit.error.values()) < 0.11
    assert [machine for machine in fit.machines if not fit.undetermined[machine]] == ["cirrus"]


@pytest.mark.slow
def test_an_unknown_that_one_run_alone_sets_is_named():
    model = pk.parse(
        "numeric parameter P  numeric parameter a  numeric parameter b  process main = delay(max(a, b * P))"
    )
    runs = pd.DataFrame({"P": [1, 2, 4, 8, 16, 32], "time": [1.0, 1.01, 0.99, 1.0, 1.6, 3.25]})
    assert [note[:48] for note in model.fit(runs[:5]).notes] == ["b depends on only one measured time, at P = 16. "]
    assert not model.fit(runs).notes
    apart = pd.concat([runs[:4].assign(machine="small"), runs[:5].assign(machine="large")])
    assert [note[:54] for note in model.fit(apart, shared=True).notes] == [
        "large: b depends on only one measured time, at P = 16."
    ]


@pytest.mark.parametrize(
    ("name", "rest", "label"),
    [("t", "in 0..2ms", "t (s)"), ("t", "= 1s", "t (s)"), ("rate", "= 4GB", "rate"), ("n", "= 4e3", "n")],
)
def test_an_axis_has_the_unit_that_its_parameter_was_declared_with(name, rest, label):
    model = pk.parse(f"numeric parameter {name} {rest}  numeric parameter c  process main = delay(c * {name})")
    assert model.fit(pd.DataFrame({name: [1, 2, 3], "time": [2, 4, 6]})).plot().axes[0].get_xlabel() == label


def test_a_model_that_ignores_a_parameter_can_be_fitted_to_runs_that_vary_it():
    model = pk.parse("numeric parameter P  numeric parameter c  process main = delay(c)")
    assert model.fit(pd.DataFrame({"P": [1, 2, 4], "time": 3})).values == pytest.approx({"c": 3})
