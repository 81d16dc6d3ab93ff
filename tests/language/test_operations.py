"""Grids, halos, groups, placement, files and caches, against messages and work that are written out by hand."""

import itertools

import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from pamelakit.language.grids import grid_sides
from pamelakit.language.operations import COLLECTIVES
from tests.helpers.examples import refused

# Each message is its own resource, so a simulation lists them all.
WIRES = pk.parse("""
    numeric parameter cores_per_node = 8
    resource wire(from, to) = fcfs(1)   resource core(p) = fcfs(1)
    process move(from, to, bytes) = use(wire(from, to), bytes)
    process compute(p, flops, bytes) = use(core(p), flops)
    process allgather(P, bytes) = delay(1000)   process allreduce(P, bytes) = delay(1000)
""")


def busy(call, **placement):
    return pk.parse(f"process main = {call}").on(WIRES, **placement).simulate().resources["busy"].to_dict()


def time(call, machine="cluster", **placement):
    model = pk.parse(f"process main = {call}").on(machine, **placement)
    simulated = model.simulate().time
    assert model.reduce().time() <= simulated * (1 + 1e-9) <= model.reduce().upper() * (1 + 2e-9)
    return simulated


def test_dims_agrees_with_mpi():
    MPI = pytest.importorskip("mpi4py.MPI")
    for processes, dimensions in itertools.product([*range(1, 1500), 4096, 98304, 100000], (1, 2, 3, 4)):
        assert list(grid_sides(processes, dimensions)) == MPI.Compute_dims(processes, dimensions)


@pytest.mark.parametrize("engine", ["simpy", "compiled"])
def test_dims_in_both_engines(engine):
    model = pk.parse("process main = seq (P = 1, 30) seq (i = 0, 2) delay(100^i * dims(P, 3, i))")
    truth = sum(100**i * grid_sides(P, 3)[i] for P in range(1, 31) for i in range(3))
    assert model.simulate(engine=engine).time == model.reduce().time() == truth


@pytest.mark.parametrize("arguments", ["0, 2, 0", "2.5, 2, 0", "4, 2, 2", "4, 0, 0", "4, 2, 0.5", "2^31, 2, 0"])
def test_dims_refuses_what_is_no_grid(arguments):
    model = pk.parse(f"numeric parameter x = 1  process main = delay(dims(x * {arguments}))")
    for run in (model.simulate, lambda: model.reduce().time()):
        with refused("not valid for a process grid"):
            run()


@pytest.mark.parametrize(
    "call",
    ["halo(sqrt(2 * x), 1, 1, 8, 8, 8, 0)", "halo(2, x - 1, 1, 8, 8, 8, 0)", "barrier(4, x / 2)", "barrier(4, 1, -x)"],
)
def test_sides_strides_and_groups_are_whole_numbers_from_one(call):
    model = pk.parse(f"numeric parameter x = 1  process main = {call}").on(WIRES)
    for run in (model.simulate, lambda: model.reduce().time()):
        with refused("not valid for a process grid"):
            run()


@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("sides", [(1, 1, 1), (2, 1, 1), (3, 2, 1), (1, 4, 3), (3, 3, 2)])
def test_a_halo_sends_to_each_face_neighbour(sides, periodic):
    expected = {}
    px, py, _ = sides
    for here, axis, step in itertools.product(itertools.product(*map(range, sides)), range(3), (-1, 1)):
        there = list(here)
        there[axis] += step
        if sides[axis] > 1 and (periodic or 0 <= there[axis] < sides[axis]):
            there[axis] %= sides[axis]
            wire = "wire({}, {})".format(*(x + px * y + px * py * z for x, y, z in (here, there)))
            expected[wire] = expected.get(wire, 0) + 10**axis
    assert busy("halo({}, {}, {}, 1, 10, 100, {})".format(*sides, periodic)) == expected


def test_groups_lie_where_their_stride_says():
    members = [[0, 2, 4], [1, 3, 5], [6, 8, 10]]
    pairs = {f"wire({a}, {b})": 1 for group in members for a, b in itertools.permutations(group, 2)}
    assert busy("allreduce(1, 0, 1, 1) ; allgather(1, 0)") == {}
    assert busy("gather(5, 1)") == {"wire(1, 0)": 1, "wire(3, 2)": 1, "wire(2, 0)": 2, "wire(4, 0)": 1}
    assert busy("scatter(3, 1, 2)") == {"wire(0, 4)": 1, "wire(0, 2)": 1}
    program = pk.parse("process main = alltoall(3, 1, 2, 3)")
    assert program.on(WIRES).simulate().resources["busy"].to_dict() == pairs


def test_any_machine_with_nodes_takes_a_placement():
    used = busy("compute(3, 12, 0) ; move(1, 2, 5)", ranks_per_node=2, threads=3)
    assert used == {"core(11)": 4, "core(12)": 4, "core(13)": 4, "wire(3, 8)": 5}
    assert busy("allreduce(2, 1)", ranks_per_node=1) == {"wire(8, 0)": 1, "wire(0, 8)": 1}
    assert busy("move(1, 2, 5)", threads=3) == {"wire(3, 8)": 5}


def test_placement_on_a_cluster():
    assert time("compute(0, 20e9, 0)", threads=8) == pytest.approx(1 / 8)
    assert time("par (p = 0, 3) compute(p, 0, 200GB)", threads=8) == pytest.approx(4)
    assert time("par (p = 0, 3) compute(p, 0, 96GB)", ranks_per_node=1, threads=8) == pytest.approx(1)
    assert time("move(0, 1, 1MB)", ranks_per_node=1) == time("move(0, 32, 1MB)") > time("move(0, 1, 1MB)")
    assert time("barrier(32)", ranks_per_node=1) == time("barrier(32, 32)") > 3 * time("barrier(32)")


def test_placement_is_not_the_program_s_parameter():
    program = pk.parse("numeric parameter threads = 3  process main = compute(0, 20e9 * threads, 0)")
    model = program.on("cluster", ranks_per_node=2, threads=4)
    assert model.reduce().time() == pk.parse(model.source).reduce().time() == 3 / 4
    assert model.on("cluster").reduce().time() == 3
    with pytest.raises(pk.PamelaError, match=r"model.on\(machine, ranks_per_node="):
        model.bind(ranks_per_node=4)


@pytest.mark.parametrize(
    ("machine", "placement", "words"),
    [
        ("cluster", {"ranks_per_node": 16, "threads": 4}, "needs 64 cores, and a node has 32"),
        ("cluster", {"threads": 0}, "threads cannot be 0"),
        ("cluster", {"ranks_per_node": 2.5}, "ranks_per_node cannot be 2.5"),
        ("bus", {"ranks_per_node": 2}, "has no nodes"),
    ],
)
def test_an_impossible_placement_is_refused(machine, placement, words):
    with refused(words):
        pk.load("stencil").on(machine, **placement)


@pytest.mark.slow
def test_a_fit_keeps_the_placement():
    program = pk.parse(
        "numeric parameter P  numeric parameter w  process main = par (p = 0, P - 1) compute(p, w / P, 0)"
    )
    model = program.on("cluster", ranks_per_node=2, threads=4)
    ranks = np.array([2, 4, 8])
    runs = pd.DataFrame({"P": ranks, "cores": 16 * ranks, "time": 1 / ranks})
    assert model.fit(runs).values["w"] == pytest.approx(4 * 20e9)
    fit = model.fit(runs.assign(machine="new"), machines={"new": "cluster"})
    assert fit.values["w"] == pytest.approx(4 * 20e9)
    assert fit.predict(P=1, machine="archer2")["time"][0] == pytest.approx(20 / 28.8)
    with pytest.raises(pk.PamelaError, match=r"runs\['nodes'\] \* 2\b"):
        model.fit(pd.DataFrame({"nodes": ranks, "time": 1 / ranks}))


def test_groups_share_the_interfaces():
    # Each of a node's 32 ranks sends 1 MB to 15 others, through an interface of 12 GB a second.
    assert time("alltoall(16, 1MB, 32, 32)") == pytest.approx(1.15 * 32 * 15e6 / 12e9, rel=0.01)
    assert time("alltoall(16, 1MB, 32, 1)") == pytest.approx(1.15 * 15e6 / 12e9, rel=0.01)
    assert time("alltoall(64, 1MB, 1, 8)") == time("alltoall(64, 1MB)")
    assert time("barrier(24, 1, 4)") > time("barrier(24)") == time("barrier(24, 1, 1)")
    assert time("barrier(16, 1, 4)") == time("barrier(16)")


@pytest.mark.parametrize("name", [name for name in COLLECTIVES if name != "barrier"])
def test_collectives_that_overlap_slow_each_other(name):
    call = f"{name}(256, 4MB)"
    assert time(f"{call} || {call}") == pytest.approx(2 * time(call), rel=0.02)


def test_a_second_interface_serves_a_second_message():
    machine = pk.parse('import "cluster"  numeric interfaces = 2')
    one, two, four = (time(f"par (p = 1, {n}) move(p, p + 32, 12GB)", machine) for n in (1, 2, 4))
    assert [one, two, four] == pytest.approx([1, 1, 2], rel=1e-4)


def test_an_operation_that_replaces_an_imported_one_holds_with_optional_arguments_too():
    machine = pk.parse("""
        import "cluster"
        process compute(p, flops, bytes) = delay(7)
        process allreduce(P, bytes) = delay(5) ; grouped_allreduce(P, bytes, 1, 1)
        process grouped_barrier(P, stride, groups) = delay(3)
    """)
    assert time("compute(0, 1, 1, 5)", machine) == 7
    assert time("allreduce(4, 8, 1, 1)", machine) == pytest.approx(5 + time("allreduce(4, 8)"))
    assert time("barrier(4)", machine) == time("barrier(4, 2, 2)", machine) == 3
    with refused("its compute does not use them"):
        time("compute(0, 1, 1)", machine, threads=2)


def test_files_are_limited_by_the_link_and_by_the_file_system():
    assert time("par (p = 0, 1) write(p, 12GB)") == pytest.approx(2)
    assert time("par (node = 0, 99) read(32 * node, 1GB)") == pytest.approx(2)
    default = pk.parse("process main = par (p = 0, 3) write(p, 10GB)").on(WIRES).bind(file_bandwidth=5e9)
    assert default.simulate().time == pk.parse(default.source).reduce().time() == 8
    assert [note.kind for note in default.simulate().notes] == ["default-operation"]


def test_a_working_set_that_fits_in_the_cache_makes_a_superlinear_speed_up():
    text = "numeric parameter P  process main = par (p = 0, P - 1) compute(p, 0, 100GB / P, 256MB / P)"
    times = pk.parse(text).on("cluster").reduce().time(P=[32, 64, 128])
    assert list(times) == pytest.approx([0.75 * 0.5, 0.5 * 0.25, 100 / 128 / 40])
    assert time("compute(0, 0, 1GB, 0)") == time("compute(0, 0, 1GB)")


def test_a_model_keeps_its_own_meaning_of_a_new_name():
    machine = pk.parse("""
        process read(node, size) = delay(size)   process gather = delay(1)
        process move(from, to, bytes) = read(from, bytes) ; gather
    """)
    program = "numeric dims = 2  process halo = move(0, 1, dims)  process main = halo ; read(0, 10GB) ; gather(2, 5)"
    assert pk.parse(program).on(machine).simulate().time == 3 + 1 + 6


def test_a_program_that_defines_its_own_moves_gets_the_defaults_too():
    model = pk.parse("process move(from, to, bytes) = delay(bytes)  process main = halo(2, 2, 1, 3, 4, 5, 0)")
    assert model.reduce().time() == 4
