"""The %%pamela cell magic."""

import argparse
import keyword
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand
from IPython.utils.process import arg_split  # type: ignore[attr-defined]

from pamelakit import library
from pamelakit.api.model import Model, parse
from pamelakit.errors import DeclinedError, PamelaError, did_you_mean
from pamelakit.language import checks
from pamelakit.language import syntax as ast
from pamelakit.notebook import completion

if TYPE_CHECKING:
    from pamelakit.api.measurements import Runs
    from pamelakit.notebook.explorer import Explorer

_USAGE = "Write: %%pamela NAME [--machine M]… [--ranks-per-node N] [--threads N] [--measured RUNS] [--x P] [--quiet]"


class _OptionParser(argparse.ArgumentParser):
    """Reads the rest of the %%pamela line. A mistake raises an error, and does not end the kernel."""

    def __init__(self) -> None:
        super().__init__(add_help=False)
        self.add_argument("name", nargs="?")
        self.add_argument("--machine", action="append", default=[])
        self.add_argument("--ranks-per-node", type=int)
        self.add_argument("--threads", type=int, default=1)
        self.add_argument("--measured")
        self.add_argument("--x")
        self.add_argument("--quiet", action="store_true")

    def error(self, message: str) -> NoReturn:
        raise PamelaError(f"%%pamela: {message}.", _USAGE)


@magics_class
class PamelaMagics(Magics):
    """The magics that `%load_ext pamelakit` adds."""

    @no_var_expand
    @cell_magic
    def pamela(self, line: str, cell: str) -> "Explorer | Model | None":
        """Parse the cell as a PAMELA model, store it as NAME, and show the explorer.

        %%pamela NAME [--machine M]… [--ranks-per-node N] [--threads N] [--measured RUNS] [--x P] [--quiet]

        M is a variable that holds a machine, a name in the library, a .pam file, or a machine in the measured runs.
        With one machine, NAME is the program on it. A cell that defines machine operations and no `main` is a machine,
        and shows its parameters.
        """
        options = _parsed_options(line)
        assert self.shell is not None
        variables = self.shell.user_ns
        model = parse(cell, name=options.name)
        checks.require_program_or_machine(model.program.own_declarations)
        machines = [_machine(word, variables) for word in options.machine]
        placement = {"ranks_per_node": options.ranks_per_node, "threads": options.threads}
        stored = model
        if options.ranks_per_node is not None or options.threads != 1:
            if not machines:
                raise PamelaError(
                    "--ranks-per-node and --threads place the program on a machine, but none is given.",
                    "Add --machine.",
                )
            # The explorer keeps this placement on each of the machines.
            model = model.on(machines[0], **placement)
        if len(machines) == 1 and not (options.measured and _may_only_name_runs(machines[0], model)):
            stored = model.on(machines[0], **placement)
        if options.name:
            variables[options.name] = stored

        if model.program.has_main:
            _raise_certain_faults(stored)
        if options.quiet:
            return None
        if not model.program.has_main:
            return stored
        from pamelakit.notebook.explorer import Explorer  # pandas and matplotlib are slow to import.

        return Explorer(model, _measured(options.measured, variables), machines, options.x, reduced=stored)


def register(shell: InteractiveShell) -> None:
    """Add the magic and its tab completion to a shell, in place of those from an earlier load."""
    shell.register_magics(PamelaMagics)
    matchers = shell.Completer.custom_matchers
    matchers[:] = [each for each in matchers if each.__module__ != completion.__name__]
    matchers.append(completion.matcher(shell.user_ns))


def _parsed_options(line: str) -> argparse.Namespace:
    options = _OptionParser().parse_args([word.strip("'\"") for word in arg_split(line, strict=False)])
    name = options.name
    if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
        raise PamelaError(f"'{name}' cannot be the name of a Python variable.", _USAGE)
    return options


def _machine(word: str, variables: Mapping[str, object]) -> Model | str:
    """Return the model in the variable of this name, or else the word itself."""
    value = variables.get(word)
    if isinstance(value, Model):
        return value
    return word


def _may_only_name_runs(machine: Model | str, model: Model) -> bool:
    """Return whether a --machine may be just a label in the runs, with no model to put the program on."""
    if isinstance(machine, Model) or machine.endswith(".pam"):
        return False
    return not (model.program.needs_a_machine and library.machine_called(machine))


def _measured(word: str | None, variables: Mapping[str, Any]) -> "Runs | None":
    """Return the variable that --measured names, or else the word as a path."""
    if word is None:
        return None
    if word in variables:
        runs: Runs = variables[word]
        return runs
    if word.isidentifier() and not Path(word).exists():
        remedy = did_you_mean(word, variables, "Run the cell that defines it first.")
        raise PamelaError(f"There is no variable or file called '{word}'.", remedy)
    return word


def _raise_certain_faults(model: Model) -> None:
    """Fail the cell for a fault that no slider could mend. A program may still be waiting for its machine."""
    tree = model.program.tree
    is_complete = ast.reachable(tree, tree["main"]).keys() <= tree.keys()
    if is_complete:
        with suppress(DeclinedError):
            model.reduce()
