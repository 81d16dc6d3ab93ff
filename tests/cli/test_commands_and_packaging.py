import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest import mock

import pytest

from pamelakit.cli import main
from tests.helpers.examples import REPAIR
from tests.helpers.paths import ROOT

LESSON = "01-predicted-beside-measured.ipynb"


@pytest.mark.slow
def test_reduce_simulate_and_fit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("repair.pam").write_text(REPAIR)
    Path("runs.csv").write_text("clients;Time (ms)\n1;70700\n50;75600\n200;150000\n")
    for words, expected in (
        ("reduce repair.pam", "max(10.1 N, 0.1 N P)"),
        ("reduce repair.pam --set P=200 --set N=1e3", "At least 20000 s. Bottleneck: server"),
        ("reduce repair.pam --set P=200 --set N=2", "At most 60 s.\nPredicted 50 s, by simulation."),
        ("reduce triad --machine archer2 --set P=128", "Bottleneck: memory"),
        ("simulate amdahl --machine cluster --set P=1 --ranks-per-node 2 --threads 10", "Simulated time 0.5 s"),
        ("simulate amdahl --machine cluster --set P=1 --threads 50 --set cores_per_node=64", "Simulated time 0.1 s"),
        ("simulate repair.pam --set P=200 --set N=2", "Simulated time 50 s"),
        ("fit repair.pam runs.csv --column clients=P", "7 (7 to 7)"),
    ):
        assert main(words.split()) == 0
        assert expected in capsys.readouterr().out
    assert main(["simulate", "repair.pam"]) == 1
    assert "'P', 'N' have no value" in capsys.readouterr().err
    assert main(["reduce", "amdahl", "--threads", "2"]) == 1
    assert "need a machine" in capsys.readouterr().err


def test_lab_overwrites_nothing(tmp_path):
    (tmp_path / LESSON).write_text("my answers")
    assert main(["lab", str(tmp_path), "--no-open"]) == 0
    assert (tmp_path / LESSON).read_text() == "my answers"
    assert (tmp_path / "opensbli.csv").is_file()
    assert (tmp_path / "studies" / "plate-runs" / "p16.r1.json.gz").is_file()


@pytest.mark.parametrize(
    ("given", "addresses"),
    [
        ([], ["--ip=127.0.0.1"]),
        (["--ip=::1", "--allow-root"], ["--ip=::1"]),
        (["--ServerApp.ip=::1"], ["--ServerApp.ip=::1"]),
    ],
)
def test_lab_allows_root_and_stays_on_loopback_unless_it_is_given_an_address(tmp_path, given, addresses):
    with mock.patch("subprocess.Popen") as popen:
        popen.return_value.__enter__.return_value.returncode = 0
        assert main(["lab", str(tmp_path), *given]) == 0
    (command,) = popen.call_args.args
    assert [word for word in command if "ip=" in word] == addresses
    assert command.count("--allow-root") == 1
    assert not any("token" in word for word in command)


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_has_the_grammar_the_library_and_the_lessons(tmp_path, route):
    def run(*command, cwd=tmp_path, **environment):
        return subprocess.run(
            command, cwd=cwd, env=os.environ | environment, check=True, capture_output=True, text=True
        ).stdout

    project = tmp_path / "project"
    shutil.copytree(ROOT, project, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    if route == "git":
        for words in ("init -q", "add .", "-c user.name=test -c user.email=test@localhost commit -qm test"):
            run("git", *words.split(), cwd=project)
        source = f"git+{project.as_uri()}"
    else:
        run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=project)
        (source,) = (project / "dist").glob("*.whl")
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        "site",
        source,
    )
    script = (
        "import pamelakit as pk, pamelakit.cli; pamelakit.cli.main(['lab', 'course', '--no-open']);"
        "pk.load('amdahl').on('archer2');"
        "print(pk.__file__, pk.parse('process main = delay(3)').simulate().time)"
    )
    assert f"{tmp_path / 'site' / 'pamelakit' / '__init__.py'} 3.0" in run(
        sys.executable, "-c", script, PYTHONPATH="site"
    )
    assert all(
        (tmp_path / "site/pamelakit/recording" / file).is_file()
        for file in ("include/pamelakit.h", "boot/sitecustomize.py")
    )
    for name in (LESSON, "studies/bloom.csv", "studies/plate.patch", "studies/plate2-runs/p16.r3.json.gz"):
        assert (tmp_path / "course" / name).read_bytes() == (ROOT / "notebooks" / name).read_bytes()


def test_the_conda_environments_hold_the_package_s_dependencies():
    text = (ROOT / "environment.yml").read_text()
    assert (ROOT / "binder" / "environment.yml").read_text() == text
    listed = set(re.findall(r"- (\S+>=\S+)", text.replace("matplotlib-base", "matplotlib")))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    assert listed == {*project["dependencies"], *extras["fast"], *extras["dask"], *extras["mpi"]}


def test_the_saved_lesson_shows_pictures_in_a_static_viewer():
    lesson = json.loads((ROOT / "notebooks" / LESSON).read_text(encoding="utf-8"))
    assert "widgets" not in lesson["metadata"]
    assert (
        sum("image/png" in output.get("data", ()) for cell in lesson["cells"] for output in cell.get("outputs", ()))
        == 2
    )
