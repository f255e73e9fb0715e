"""The commands. Each reads its arguments, calls one function and prints.

Commands import what they need when they run, so that `--help` and `inspect` never load torch.
"""

import logging
import re
import sys
from typing import Any

import click

from pipeline.base.errors import UserError
from pipeline.base.terminal import print_any_character, terminal_safe
from pipeline.base.waiting import yield_to_other_work
from pipeline.cli import bench, compare, coref, corpora, scoring, stages, task, tools
from pipeline.cli.jobs import JOBS

_EXAMPLES = {name: example for job in JOBS.values() for name, example in job.items()}
_GROUPS = (stages, scoring, compare, task, coref, corpora, tools, bench)
_OUT_OF_MEMORY = re.compile("can't allocate memory|not enough memory|out of memory")  # PyTorch's


def _memory_advice(command: str, arguments: list[str]) -> str:
    """Return what would lower the memory that this command needs, for the model it was given."""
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


class _Commands(click.Group):
    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        command = super().get_command(ctx, name)
        if command and name in _EXAMPLES:
            command.epilog = f"\b\nExample:\n  entitylm {_EXAMPLES[name]}"
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, names in JOBS.items():
            with formatter.section(job):
                about = (self.commands[name].get_short_help_str(sys.maxsize) for name in names)
                formatter.write_dl([(f"{a:<13}", b) for a, b in zip(names, about, strict=True)])

    def invoke(self, ctx: click.Context) -> Any:
        arguments = list(ctx.args)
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
            raise  # click ends quietly
        except OSError as error:
            raise click.ClickException(terminal_safe(str(error))) from None


@click.group(
    cls=_Commands,
    commands=[command for group in _GROUPS for command in group.COMMANDS],
)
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
