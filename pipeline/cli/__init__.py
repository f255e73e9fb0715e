"""The commands. Each reads its arguments, calls one function and prints.

Commands import what they need when they run, so that `--help` and `inspect` never load torch.
"""

import logging
import re
import sys
from typing import Any

import click

from pipeline.base.errors import UserError, options_spelled_as
from pipeline.base.terminal import print_any_character, terminal_safe
from pipeline.base.waiting import yield_to_other_work
from pipeline.cli import bench, coref, corpora, evaluating, scoring, stages, tools

# MERGED: What `--help` shows: the commands by job, each with an example. Stages are left to DVC.
_SMALL = "hf:HuggingFaceTB/SmolLM2-135M"
JOBS = {
    "Reproduce and vary the paper": {
        "init": "init my-project --source litbank",
        "add": "add entity_pointer pointer",
        "status": "status",
        "study": "study replication --only ontogum",
        "compare": "compare data/models/rnn_small-1 data/models/setlm-1",
    },
    "Score texts and experiments": {
        "score": f"score {_SMALL} story.txt --out words.csv",
        "next": f'next {_SMALL} "[Ann]1 saw [Tom]2 and"',
        "generate": f'generate {_SMALL} --prompt "Ann left."',
        "task": f"task implicit-causality {_SMALL}",
        "fit-referents": f"fit-referents {_SMALL} --on corpus --out my.json",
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
_GROUPS = (stages, scoring, evaluating, coref, corpora, tools, bench)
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

    def _flags_of_command(self, ctx: click.Context) -> dict[str, str]:
        """Return the flag of each keyword, for the command that is about to run."""
        command = self.commands.get(next(iter(ctx._protected_args), ""))
        options = (
            [each for each in command.params if isinstance(each, click.Option)] if command else []
        )
        return {each.name: each.opts[0] for each in options if each.name}

    def invoke(self, ctx: click.Context) -> Any:
        arguments = list(ctx.args)
        try:
            with options_spelled_as(self._flags_of_command(ctx)):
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
