"""An effect matters only if it is large as well as certain."""

import numpy as np
import pytest

import pamelakit as pk

SUM = """numeric parameter large = 10  numeric parameter a = 0.1  numeric parameter b = 0.1
numeric parameter unused = 1
process main = delay(large + a + b + 0 * unused)"""


def test_exact_but_slight_factors_do_not_matter():
    screening = pk.parse(SUM).screen(["large", "a", "b", "unused"])
    assert screening.effects["sensitivity"]["a"] == pytest.approx(0.1 / 10.2)
    assert screening.summary.startswith("1 of 4 factors matters, in 16 runs: `large`.")
    assert "`a`, `b` have an effect, but each changes the time by less than 0.05% for 1% more" in screening.summary
    assert list(screening.effects.index[screening.effects["matters"]]) == ["large"]


def test_the_largest_of_slight_factors_does_not_matter_either():
    assert pk.parse(SUM).screen(["a", "b"]).summary.startswith("None of the factors matters")


def test_a_factor_matters_if_its_wide_levels_change_the_time_much():
    screening = pk.parse(SUM).screen({"a": (0.001, 0.8)})
    assert screening.effects["sensitivity"]["a"] < 0.05
    assert screening.summary.startswith("1 of 1 factors matters")


@pytest.mark.parametrize(
    ("response", "mean", "mattering"), [("time", 100, ["A"]), ("time", 1000, []), ("kelvin", 1000, ["A"])]
)
def test_a_slight_effect_in_precise_runs_does_not_matter(response, mean, mattering):
    runs = pk.design(["A", "B"], kind="full").loc[[0, 1, 2, 3] * 4].reset_index(drop=True)
    runs[response] = mean + 2 * runs["A"] + 0.01 * runs["B"] + np.random.default_rng(1).normal(0, 1e-3, len(runs))
    screening = pk.effects(runs, response)
    assert screening.effects["significant"][["A", "B"]].all()
    assert list(screening.effects.index[screening.effects["matters"]]) == mattering
    assert f"changes `{response}` by less than 1%" in screening.summary
