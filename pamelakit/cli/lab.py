"""The command that opens the lessons."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from pamelakit._util.paths import checked_path
from pamelakit.cli.options import (
    Commands,
    add_command,
)
from pamelakit.errors import PamelaError


def _lessons() -> dict[Path, Path]:
    """Return each of the lessons' files, by its path among them."""
    package = Path(__file__).parents[1]
    folder = package / "lessons"
    if not folder.is_dir():  # A wheel holds them in the package, and a checkout beside it.
        folder = package.parent / "notebooks"
    paths = sorted([*folder.glob("*"), *folder.glob("studies/*"), *folder.glob("studies/*-runs/*")])
    return {path.relative_to(folder): path for path in paths if path.is_file()}


def _jupyter_options(first_lesson: str, given: list[str]) -> list[str]:
    """Return our defaults, and then the user's options. JupyterLab refuses an option that is given twice."""
    named = {_setting_name(option) for option in given}
    defaults = {
        "default_url": f"--LabApp.default_url=/lab/tree/{first_lesson}",
        # Root is the only user in most containers. JupyterLab still asks for its token.
        "allow_root": "--allow-root",
        # JupyterLab's own default is localhost, but container images often configure it to listen on every interface.
        "ip": "--ip=127.0.0.1",
    }
    return [*(option for name, option in defaults.items() if name not in named), *given]


def _setting_name(option: str) -> str:
    """Return the setting that an option names, such as "allow_root" for --ServerApp.allow_root=True or --allow-root."""
    name = option.partition("=")[0].lstrip("-")
    return name.rpartition(".")[2].replace("-", "_")


def _copy_missing(lessons: dict[Path, Path], folder: Path) -> None:
    """Copy the files that the folder lacks. The others may hold the user's answers."""
    try:
        for place, lesson in lessons.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(folder / place):
                shutil.copyfile(lesson, folder / place)
    except OSError as error:
        raise PamelaError(
            f"Cannot put the lessons in '{folder}': {error.strerror}.", "Choose another folder."
        ) from None


def open_lessons(options: argparse.Namespace) -> int:
    """Copy the lessons to the folder, and run JupyterLab there until it ends."""
    folder = checked_path(options.folder, "The lessons go in a folder", "Choose another folder.")
    lessons = _lessons()
    _copy_missing(lessons, folder)
    first = next(lesson.name for lesson in lessons if lesson.suffix == ".ipynb")
    print(f"The lessons are in {folder}. Files that were there already are unchanged.", flush=True)
    if options.no_open:
        return 0
    command = [sys.executable, "-m", "jupyterlab", *_jupyter_options(first, options.jupyter)]
    with subprocess.Popen(command, cwd=folder) as server:
        while server.returncode is None:
            try:
                server.wait()
            except KeyboardInterrupt:  # JupyterLab gets it too, and asks before it stops.
                continue
    return server.returncode


def add_commands(commands: Commands) -> None:
    """Add `lab`."""
    command = add_command(
        commands,
        "lab",
        "copy the lessons to a folder and open them in JupyterLab",
        "No file is overwritten. JupyterLab listens on 127.0.0.1 unless you give --ip. "
        "Any other option is passed to JupyterLab, and must be written as in --port=8890.",
    )
    command.add_argument(
        "folder", type=Path, nargs="?", default=Path("pamelakit-lessons"), help="the folder (default: %(default)s)"
    )
    command.add_argument("--no-open", action="store_true", help="copy the lessons without starting JupyterLab")
    command.set_defaults(run=open_lessons)
