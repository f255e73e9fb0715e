"""The command `entitylm`: its list of commands, and how their failures reach the user.

Each command reads its arguments, calls a function and prints. Commands import what they need when
they run, so that `--help` and `inspect` never load torch.
"""

import logging
import re
import sys
from functools import wraps
from typing import Any

import click

from pipeline.base.errors import UserError, options_spelled_as
from pipeline.base.terminal import print_any_character, terminal_safe
from pipeline.base.waiting import yield_to_other_work
from pipeline.cli import bench, coref, corpora, evaluating, scoring, stages, tools

_SMALL_MODEL = "hf:HuggingFaceTB/SmolLM2-135M"
# `--help` lists the commands by job, and shows each one's example. Stages are left to DVC.
JOBS = {
    "Reproduce and vary the paper": {
        "init": "init my-project --source litbank",
        "add": "add entity_pointer pointer",
        "status": "status",
        "study": "study replication --only ontogum",
        "compare": "compare data/models/rnn_small-1 data/models/setlm-1",
    },
    "Score texts and experiments": {
        "score": f"score {_SMALL_MODEL} story.txt --out words.csv",
        "next": f'next {_SMALL_MODEL} "[Ann]1 saw [Tom]2 and"',
        "generate": f'generate {_SMALL_MODEL} --prompt "Ann left."',
        "task": f"task implicit-causality {_SMALL_MODEL}",
        "fit-referents": f"fit-referents {_SMALL_MODEL} --on corpus --out my.json",
    },
    "Find coreference": {
        "annotate": "annotate story.txt --out story.html",
        "coref-score": "coref-score gold.conllu found.conllu",
        "rerank": "rerank builtin-gum data/models/entitynlm-1",
    },
    "Read corpora": {
        "inspect": "inspect corpus --stats",
        "convert": "convert corpus --out corpus.jsonl",
    },
    "Measure speed": {"bench": "bench training --run rnn_small"},
}


_EXAMPLES = {name: example for job in JOBS.values() for name, example in job.items()}
_COMMAND_MODULES = (stages, scoring, evaluating, coref, corpora, tools, bench)
# PyTorch raises a RuntimeError with one of these phrases, and not a MemoryError.
_OUT_OF_MEMORY = re.compile("can't allocate memory|not enough memory|out of memory")


def _memory_advice(command: str, arguments: list[str]) -> str:
    """Return advice for a command that ran out of memory, such as "Give a smaller input.".

    It depends on the command's name, and on whether its `arguments` name a Hugging Face model.
    """
    from pipeline.api.models import is_hub_name

    if command in ("study", *(stage.name for stage in stages.COMMANDS)):
        return (
            "In params.yaml, lower model.hidden, train.window, train.batch_size, "
            "evaluate.particles or report.resamples."
        )
    if any(map(is_hub_name, arguments)):
        shorter_windows = ", a lower --context" if command == "score" else ""
        return f"Give a smaller model{shorter_windows} or a smaller input."
    if command in ("score", "compare"):
        return "Give a smaller input, or fewer --particles."
    return "Give a smaller input."


def flags_of(command: click.Command) -> dict[str, str]:
    """Return a map from Python keywords to the command's flags, such as {"top_p": "--top-p"}.

    Error messages use it to name an option as the user would type it.
    """
    flags = {}
    for parameter in command.params:
        if not isinstance(parameter, click.Option):
            continue
        # The keyword is usually the flag's own name. It differs for `--json`, which is `as_json`.
        flags[str(parameter.name)] = parameter.opts[0]
        for flag in (*parameter.opts, *parameter.secondary_opts):
            flags[flag.removeprefix("--").replace("-", "_")] = flag
    return flags


def _spell_options_as_flags(command: click.Command) -> None:
    """Wrap `command`, or each of its subcommands, so that its errors say `--top-p` for `top_p`."""
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _spell_options_as_flags(subcommand)
    elif callback := command.callback:

        @wraps(callback)
        def run(**arguments: Any) -> Any:
            with options_spelled_as(flags_of(command)):
                return callback(**arguments)

        command.callback = run


class _Commands(click.Group):
    """The top command, which groups its help by job and prints failures without a traceback."""

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        """Register a subcommand, and end its `--help` with an example of use if there is one.

        Its error messages will name options as flags, such as `--top-p` for `top_p`.
        """
        if cmd.name in _EXAMPLES:
            cmd.epilog = f"\b\nExample:\n  entitylm {_EXAMPLES[cmd.name]}"
        _spell_options_as_flags(cmd)
        super().add_command(cmd, name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the list of commands for `--help`, under headings such as "Measure speed"."""
        for job, names in JOBS.items():
            # The names are padded so that the summaries line up across sections.
            rows = [
                (f"{name:<13}", self.commands[name].get_short_help_str(sys.maxsize))
                for name in names
            ]
            with formatter.section(job):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the chosen command. A failure that the user can mend ends in a plain message."""
        arguments = list(ctx.args)  # click empties this list before the command runs.
        try:
            return super().invoke(ctx)
        except UserError as error:
            click.echo(f"Error: {terminal_safe(str(error))}", err=True)
            ctx.exit(error.exit_code)
        except (MemoryError, RuntimeError) as error:
            if not (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
                raise
            advice = _memory_advice(ctx.invoked_subcommand or "", arguments)
            raise click.ClickException(f"There is not enough memory. {advice}") from None
        except BrokenPipeError:
            raise  # The reader has gone, as with `| head`, and click then ends quietly.
        except OSError as error:
            raise click.ClickException(terminal_safe(str(error))) from None


@click.group(cls=_Commands)
def main() -> None:
    """Entity language models, fairly compared.

    In a project, `dvc repro` makes the paper's tables. `entitylm COMMAND --help` has a command's
    options and an example.
    """
    print_any_character()
    yield_to_other_work()
    logger = logging.getLogger("pipeline")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)


for _module in _COMMAND_MODULES:
    for _command in _module.COMMANDS:
        main.add_command(_command)
