from itertools import combinations
from math import comb

import numpy as np
import pytest

import pamelakit as pk

# The most factors in each number of runs: the standard tables, and past those the known codes of distance 5.
MOST_FACTORS = {
    3: {2: 1, 4: 3, 8: 7, 16: 15, 32: 31, 64: 63},
    4: {2: 1, 4: 2, 8: 4, 16: 8, 32: 16, 64: 32, 128: 64},
    5: {2: 1, 4: 2, 8: 3, 16: 5, 32: 6, 64: 8, 128: 11, 256: 17, 512: 23, 1024: 32},
}


def words(table, length):
    """By brute force, the number of products of so many columns that are not balanced."""
    bits = [int("".join("01"[value > 0] for value in column), 2) for column in table.to_numpy().T.tolist()]
    found = 0
    for chosen in combinations(bits, length):
        product = 0
        for column in chosen:
            product ^= column
        found += 2 * product.bit_count() != len(table)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("resolution", [3, 4, 5])
def test_every_design_has_its_resolution_in_the_fewest_runs(resolution):
    for count in [*range(1, 13), 15, 16, 17, 18, 23, 24, 31, 32] if resolution == 5 else range(1, 33):
        table = pk.design(count, resolution)
        assert table.shape == (min(runs for runs, most in MOST_FACTORS[resolution].items() if most >= count), count)
        assert set(np.unique(table)) == {-1, 1}
        assert [words(table, length) for length in range(1, resolution)] == [0] * (resolution - 1)
        assert table.attrs["resolution"] == next((length for length in (3, 4) if words(table, length)), 5)


@pytest.mark.parametrize(("count", "shortest"), [(6, 3), (7, 7), (8, 14), (9, 6), (10, 10), (11, 25), (12, 38)])
def test_aberration_is_the_least_that_chen_sun_and_wu_list(count, shortest):
    assert words(pk.design(count, "IV"), 4) == shortest


@pytest.mark.parametrize("count", [*range(3, 48, 4), 8, 12])
def test_plackett_burman_is_orthogonal_in_the_next_multiple_of_four(count):
    table = pk.design(count, kind="plackett-burman")
    assert len(table) == count // 4 * 4 + 4
    assert words(table, 1) == words(table, 2) == 0


@pytest.mark.parametrize("keywords", [{"resolution": 3}, {"kind": "plackett-burman"}])
def test_folding_over_frees_the_main_effects(keywords):
    plain, folded = pk.design(11, **keywords), pk.design(11, fold=True, **keywords)
    assert (plain.attrs["resolution"], folded.attrs["resolution"], len(folded)) == (3, 4, 2 * len(plain))
    assert words(plain, 3) > 0 == words(folded, 3)


def test_folding_on_one_factor_frees_it_and_its_interactions():
    aliases = pk.design(7, 3, fold="d").attrs["aliases"]
    assert aliases and not any("d" in term for leader, others in aliases.items() for term in (leader, *others))


@pytest.mark.slow
@pytest.mark.parametrize(("count", "resolution"), [(3, 3), (7, 3), (6, 3), (4, 4), (8, 4), (12, 4), (5, 5)])
def test_the_aliases_are_just_the_columns_that_agree(count, resolution):
    table = pk.design(count, resolution)
    terms = {":".join(t): table[list(t)].prod(axis=1) for size in (1, 2) for t in combinations(table.columns, size)}
    groups = [[leader, *others] for leader, others in table.attrs["aliases"].items()]
    for leader, *others in groups:
        assert all((terms[leader] == terms[o.lstrip("-")] * (-1 if o[0] == "-" else 1)).all() for o in others)
    agreeing = sum(abs(one @ other) == len(table) for one, other in combinations(terms.values(), 2))
    assert agreeing == sum(comb(len(group), 2) for group in groups)


def test_a_full_design_is_in_the_standard_order():
    table = pk.design(["cache", "threads"], kind="full")
    assert table.to_dict("list") == {"cache": [-1, 1, -1, 1], "threads": [-1, -1, 1, 1]}
    assert table.equals(pk.design(["cache", "threads"]))


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((0,), {}, "at least one factor"),
        ((-3,), {}, "at least one factor"),
        ((["a", "a"],), {}, "names must differ"),
        (("abc",), {}, "list of their names"),
        ((2.5,), {}, "list of their names"),
        ((10**12,), {}, "may have 64"),
        ((33, 5), {}, "may have 32"),
        ((4, 6), {}, "resolution cannot"),
        ((20,), {"kind": "full"}, "may have 14"),
        ((4,), {"kind": "placket burman"}, "Did you mean 'plackett-burman'"),
        ((4,), {"fold": "z"}, "no factor 'z'"),
    ],
)
def test_bad_requests_are_refused(arguments, keywords, message):
    with pytest.raises(pk.PamelaError, match=message):
        pk.design(*arguments, **keywords)
