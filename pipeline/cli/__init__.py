"""The commands. Each reads its arguments, calls one function and prints.

Commands import what they need when they run, so that `--help` and `inspect` never load torch.
"""

import logging
import re
import sys
from typing import Any

import click

from pipeline.base.errors import UserError
from pipeline.base.terminal import terminal_safe
from pipeline.base.waiting import yield_to_other_work
from pipeline.cli import bench, compare, coref, corpora, scoring, stages, task, tools

_GROUPS = (stages, scoring, compare, task, coref, corpora, tools, bench)
_OUT_OF_MEMORY = re.compile("can't allocate memory|not enough memory|out of memory")  # PyTorch's


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            click.echo(f"Error: {terminal_safe(str(error))}", err=True)
            ctx.exit(error.exit_code)
        except (MemoryError, RuntimeError) as error:
            if not (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
                raise
            raise click.ClickException(
                "There is not enough memory. Give a smaller input, or lower model.hidden, "
                "train.window, train.batch_size, evaluate.particles or report.resamples."
            ) from None
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            raise click.ClickException(terminal_safe(str(error))) from None


@click.group(
    cls=_Commands,
    commands=[command for group in _GROUPS for command in group.COMMANDS],
)
def main() -> None:
    """Entity language models, fairly compared. `dvc repro` runs the stages in order."""
    yield_to_other_work()
    logger = logging.getLogger("pipeline")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
