import subprocess
import sys

import click
import pytest

from dgt.cli import COMMANDS
from dgt.cli.options import memory_option


def test_help_lists_every_command_and_imports_none():
    command = [sys.executable, "-X", "importtime", "-m", "dgt", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert all(name in result.stdout for name in COMMANDS)
    assert "click" in imported
    assert not imported & {"numpy", "rich", *(f"dgt.cli.{name}" for name in COMMANDS)}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, cli):
    assert f"dgt {name}" in cli(name, "--help").stdout


def test_unknown_command_suggests_the_closest_name(cli):
    assert cli("rnu", code=2).stderr == "error: unknown command 'rnu'; did you mean 'run'?\n"


@pytest.mark.parametrize("text, size", [("500MB", 500 * 2**20), ("1.5 gb", 3 * 2**29), ("2G", 2**31)])
def test_memory_option_parses_sizes(text, size):
    command = click.command()(memory_option(lambda memory: memory))
    assert command.main(["--memory", text], standalone_mode=False) == size


@pytest.mark.parametrize("text", ["lots", "-1GB", "1MB", "4000"])
def test_memory_option_rejects_an_invalid_size(text, cli):
    assert "such as 500MB" in cli("verify", "--memory", text, code=2).stderr
