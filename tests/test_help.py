"""`--help` lists every command but the stages, whole, and each one's example parses."""

import shlex

import click
import pytest

from pipeline.cli import JOBS, main, stages
from tests.helpers import ROOT, cli

EXAMPLES = {name: example for job in JOBS.values() for name, example in job.items()}


def test_each_command_has_one_whole_line():
    assert set(EXAMPLES) == set(main.commands) - {each.name for each in stages.COMMANDS}
    lines = cli(ROOT, "--help").stdout.partition("Options:")[2].splitlines()[2:]
    listed = [line for line in lines if line.startswith(" ")]
    assert [line.split()[0] for line in listed] == list(EXAMPLES)
    assert all(line.endswith(".") and not line.endswith("...") for line in listed)


@pytest.mark.parametrize("name", EXAMPLES)
def test_its_example_is_shown_and_parses(name):
    assert f"entitylm {EXAMPLES[name]}\n" in cli(ROOT, name, "--help").stdout
    first, *arguments = shlex.split(EXAMPLES[name])
    command = main.commands[first]
    if isinstance(command, click.Group):
        command = command.commands[arguments.pop(0)]
    assert command.make_context(name, arguments).params
