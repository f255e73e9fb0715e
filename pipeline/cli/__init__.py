"""The commands. Each reads its arguments, calls one function and prints.

Commands import what they need when they run, so that `--help` and `inspect` never load torch.
"""

import logging
import sys
from typing import Any

import click

from pipeline.cli import bench, stages, tools, use
from pipeline.cli.common import terminal_safe
from pipeline.errors import UserError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            click.echo(f"Error: {terminal_safe(str(error))}", err=True)
            ctx.exit(error.exit_code)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            raise click.ClickException(terminal_safe(str(error))) from None


@click.group(
    cls=_Commands, commands=[*stages.COMMANDS, *use.COMMANDS, *tools.COMMANDS, *bench.COMMANDS]
)
def main() -> None:
    """Entity language models, fairly compared. `dvc repro` runs the stages in order."""
    logger = logging.getLogger("pipeline")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
