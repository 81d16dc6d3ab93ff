"""Decides which parameters a program shares with its machine, and refuses an accidental clash of names."""

from collections.abc import Collection, Mapping

from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.language import syntax as ast
from pamelakit.language.model_notes import ModelNote
from pamelakit.language.parameters import Parameter
from pamelakit.notes import Note

# The number of processes, which means the same in every program and machine.
_PROCESSES = "P"
# This has one meaning too, but a program's own default for it would silently change the size of the machine's nodes.
_LAYOUT = "cores_per_node"

# The parameters of the library's machines. A machine that leaves one of these without a value is waiting for a fit or
# a measurement of its hardware, and not for a program's parameter of the same name.
HARDWARE = frozenset(
    {
        "bandwidth",
        "bank_time",
        "banks",
        "cache_bandwidth",
        "cache_size",
        "core_bandwidth",
        "cores_per_node",
        "file_bandwidth",
        "flop_rate",
        "gpu_memory",
        "gpus_per_node",
        "hop_latency",
        "interfaces",
        "latency",
        "launch_time",
        "local_bandwidth",
        "local_latency",
        "memory_bandwidth",
        "mesh_width",
        "remote_share",
        "tensor_efficiency",
        "tensor_rate",
        "vector_length",
        "vector_startup",
    }
)


def shared_parameters(
    program: ast.Program, joined: Mapping[str, Parameter], machine: Mapping[str, Parameter], read: Collection[str]
) -> set[str]:
    """Return the names that the program and the machine both declare, and that are one parameter.

    `joined` has the parameters of the two together, and `read` the names that the machine reads when it runs this
    program. A name that the machine never reads does no harm, and is the program's alone.
    """
    shared = set()
    for name, of_machine in machine.items():
        declaration = program.get(name)
        if not isinstance(declaration, ast.Parameter):
            continue
        if declaration.shared or _is_plainly_the_same(joined[name], of_machine):
            shared.add(name)
        elif name in read:
            raise _clash(declaration)
    return shared


def _is_plainly_the_same(of_program: Parameter, of_machine: Parameter) -> bool:
    if of_program.name == _PROCESSES:
        return True
    if of_program.name == _LAYOUT and of_program.default is None:
        return True
    if of_machine.setting is None:
        return of_machine.name not in HARDWARE
    # Unrelated parameters often both default to 0 or to 1, but hardly ever to the same other number.
    return of_program.default == of_machine.default and of_program.default not in (None, 0, 1)


def _clash(declaration: ast.Parameter) -> PamelaError:
    name = declaration.name
    message = f"The program and the machine both have a parameter '{name}', and one would replace the other."
    remedy = (
        "If they are different things, rename the program's. If they are the same, declare it as 'numeric shared "
        f"parameter {name}'. It then takes the machine's value, unless you give it a default."
    )
    return PamelaError(message, remedy, declaration.span)


def unmatched_notes(program: ast.Program, machine: Mapping[str, Parameter]) -> list[Note]:
    """Return a note for each parameter that is marked as shared, but that this machine lacks.

    That is no error, since a program may run on several machines, and only some of them have a network.
    """
    notes = []
    for name, declaration in program.items():
        if isinstance(declaration, ast.Parameter) and declaration.shared and name not in machine:
            note = (
                f"'{name}' is declared as shared, but the machine has no such parameter, so its value does not affect "
                "the machine."
            )
            text = f"{note} {did_you_mean(name, machine)}".strip()
            notes.append(Note(ModelNote.UNSHARED_PARAMETER, text, about=[name]))
    return notes
