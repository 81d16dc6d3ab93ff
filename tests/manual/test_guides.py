"""The tutorial and the guides, each followed word for word in an empty folder."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from pamelakit.cli import main
from tests.helpers.mpis import ENVIRONMENT
from tests.helpers.paths import GUIDES, PROGRAMS

pytestmark = pytest.mark.slow

FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
FILE_TO_SAVE = re.compile(r"\b[Ss]ave\s.*?\sas\s+`([^`]+)`", re.DOTALL)


@pytest.fixture(autouse=True)
def an_empty_folder(tmp_path, monkeypatch):
    """It has only the program that one guide says to copy, and `mpiexec` is a launcher that needs no network."""
    programs = Path(sys.executable).parent
    launcher = tmp_path / "bin" / "mpiexec"
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\nexec "{programs / "mpiexec.gforker"}" "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join([str(launcher.parent), str(programs), os.defpath]))
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    shutil.copy(PROGRAMS / "jacobi.c", tmp_path)
    monkeypatch.chdir(tmp_path)


def blocks(page):
    """Each block of code, with the paragraph just before it."""
    paragraph = ""
    for token in MarkdownIt().parse(page.read_text("utf-8")):
        if token.type == "inline":
            paragraph = token.content
        elif token.type == "fence":
            yield paragraph, token
            paragraph = ""


def exit_status(command):
    program, *arguments = shlex.split(command)
    if program == "pamelakit":
        return main(arguments)
    return subprocess.run([program, *arguments], check=False).returncode


def follow(page):
    """Do what the page says, and return the variables that its Python has set. Blocks of `text` are not run."""
    variables = {}
    for paragraph, block in blocks(page):
        if saved := FILE_TO_SAVE.search(paragraph):
            Path(saved[1]).parent.mkdir(exist_ok=True)
            Path(saved[1]).write_text(block.content)
        elif block.info == "pycon":
            example = doctest.DocTestParser().get_doctest(block.content, variables, page.name, page, block.map[0] + 1)
            assert doctest.DocTestRunner(optionflags=FLAGS).run(example, clear_globs=False).failed == 0
            variables = example.globs
        elif block.info == "python":
            exec(block.content, variables)  # noqa: S102
        elif block.info == "sh":
            assert [command for command in block.content.splitlines() if exit_status(command) != 0] == []
        elif block.info == "console":
            command, status = re.fullmatch(r"\$ (.*)\n\.\.\.\n\$ echo \$\?\n(\d)\n", block.content).groups()
            assert exit_status(command) == int(status)
        else:
            assert block.info == "text"
    return variables


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_page_can_be_followed_and_prints_what_it_shows(page):
    assert "pk" in follow(page)
