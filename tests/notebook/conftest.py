import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import pamelakit as pk
from tests.helpers.explorers import Gate


@pytest.fixture
def gate(monkeypatch):
    """A gate in front of `Model.simulate`. Its `runs` lists the models that have come to it."""
    gate = Gate()
    gate.runs = []
    simulate = pk.Model.simulate

    def held(self, *arguments, **options):
        gate.runs.append(self)
        gate.hold()
        return simulate(self, *arguments, **options)

    monkeypatch.setattr(pk.Model, "simulate", held)
    return gate


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """An IPython shell in which the extension is loaded."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.run_line_magic("load_ext", "pamelakit")
    yield shell
    InteractiveShell.clear_instance()
