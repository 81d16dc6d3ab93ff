"""Writes a test as a real program."""

import textwrap
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template

from pamelakit.ats.steps import WORDS, Step

_FOR_EACH = "#pragma omp for schedule(static, 1) nowait{}\nfor (int i = 0; i < THREADS; i++)"
_ROUNDS = {
    "imbalance_in_loop": _FOR_EACH.format("") + " work(before[i]);",
    "imbalance_in_sections": "#pragma omp sections nowait\n{\n$sections\n}",
    "imbalance_at_omp_barrier": "work(before[me]);",
    "serial_in_master": "work(before[me]);\n#pragma omp master\nwork(within[0]);",
    "serial_in_single": "work(before[me]);\n#pragma omp single nowait\nwork(within[0]);",
    "serial_in_ordered": _FOR_EACH.format(" ordered")
    + ' {\n    work(before[i]);\n    REQUEST("ordered");\n    #pragma omp ordered\n'
    '    exclusive(step, round, "ordered", within[i]);\n}',
    "critical_contention": 'work(before[me]);\nREQUEST("critical");\n#pragma omp critical\n'
    'exclusive(step, round, "critical", within[me]);',
    "lock_contention": 'work(before[me]);\nREQUEST("lock");\nomp_set_lock(&lock);\n'
    'exclusive(step, round, "lock", within[me]);\nomp_unset_lock(&lock);',
}


def _template(name: str) -> Template:
    return Template((files(__package__) / "templates" / name).read_text("utf-8"))


def _listed(seconds: Iterable[float]) -> str:
    return ", ".join(f"{value:.9g}" for value in seconds)


def _indented(text: str, depth: int = 1) -> str:
    return textwrap.indent(text, "    " * depth)


def mpi(steps: Sequence[Step], ranks: int, length: float) -> str:
    rows = []
    for step in steps:
        rounds = 0 if step.pattern.threaded else step.repeats
        seconds = ", ".join(f"({_listed(member)})" for member in step.seconds) * bool(rounds)
        place = f"{step.ranks[0]}, {len(step.ranks)}, {_listed([step.start, step.length])}"
        row = f'("{step.name}", {place}, {rounds}, [{seconds}]),'
        rows += textwrap.wrap(row, 120, initial_indent="    ", subsequent_indent="        ", break_on_hyphens=False)
    threaded = any(step.pattern.threaded for step in steps)
    values = {
        "ranks": ranks,
        "words": WORDS,
        "steps": "\n".join(rows),
        "threaded": threaded,
        "length": _listed([length]),
    }
    return _template("mpi.py.txt").substitute(values)


def openmp(steps: Sequence[Step], threads: int) -> str:
    own = {number: step for number, step in enumerate(steps) if step.pattern.threaded}
    return _template("openmp.c").substitute(
        threads=threads,
        stamps=8 + sum(4 * step.repeats + 4 for step in own.values()),
        functions="\n\n".join(_function(number, step) for number, step in own.items()),
        calls="\n".join(f"    {step.name}_{number}();" for number, step in own.items()),
    )


def _function(number: int, step: Step) -> str:
    rounds = f"for (int round = 0; round < {step.repeats}; round++) {{"
    if step.name in _ROUNDS:
        sections = "\n".join(f"    #pragma omp section\n    work(before[{i}]);" for i in range(step.threads))
        inner = Template(_ROUNDS[step.name]).substitute(sections=sections) + "\nBARRIER();"
        body = f"PARALLEL(-1)\n{_indented(rounds)}\n{_indented(inner, 2)}\n    }}\nEND_PARALLEL"
    else:
        alone = "    work(within[0]);\n" * (step.name == "serial_outside_region")
        body = f"{rounds}\n{alone}    PARALLEL(round)\n        work(before[me]);\n    END_PARALLEL\n}}"
    arrays = (
        f"static const double {name}[] = {{{_listed(column)}}};\n"
        for name, column in zip(("before", "within"), step.seconds.T, strict=False)
        if name in body
    )
    text = f'const int step = {number};\n{"".join(arrays)}PK_REGION("{step.name}");\n{body}'
    return f"/* {step.pattern.purpose} */\nvoid {step.name}_{number}(void) {{\n{_indented(text)}\n}}"
