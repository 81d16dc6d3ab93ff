"""The command's help, from which the manual's reference is made too."""

import pytest

from pamelakit.cli import main, make_parser

(COMMANDS,) = [action.choices for action in make_parser()._actions if action.choices]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_says_what_it_does_and_describes_each_option(name, capsys):
    assert [action.dest for action in COMMANDS[name]._actions if not action.help] == []
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    printed = "".join(capsys.readouterr().out.split())
    assert "".join(COMMANDS[name].description.split()) in printed
    assert "%%" not in printed
