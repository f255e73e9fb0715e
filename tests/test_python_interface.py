"""The Python interface speaks Python: in its errors, its help and what a `Model` shows."""

import ast
import inspect
import re
from pathlib import Path
from zipfile import ZipFile

import entitylm
import pandas as pd
import pytest
from hatchling.builders.wheel import WheelBuilder

import pipeline
from pipeline.base.errors import UserError, option, options_spelled_as
from pipeline.base.snapshot import PACKAGE
from pipeline.cli import flags_of, main
from pipeline.inputs.options import INPUT_KEYWORDS
from tests.helpers import ROOT, cli, released_model, shell
from tests.test_advice import FILES
from tests.tiny_networks import save_causal

FUNCTIONS = [name for name in pipeline.__all__ if name.islower()]
METHODS = ["log_probability", "next_referent", "sample", "score"]
OPTIONS = {keyword for command in main.commands.values() for keyword in flags_of(command)}
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
# Advice may quote a whole shell command, flags and all. `--format=...` is an argument for git.
SHELL_COMMAND = re.compile(r"`(dvc|git|entitylm|pip|python) [^`]*(`|$)|^--format=")
# Only commands and stages reach these.
NEVER_SEEN_FROM_PYTHON = ("cli/", "project/install.py", "stages/_guard.py")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    save_causal("gpt2", folder / "gpt2")
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(scope="module")
def model():
    return pipeline.load_model(released_model("entitynlm"))


@pytest.fixture(scope="module")
def hub_model(folder):
    return pipeline.load_model(f"hf:{folder / 'gpt2'}")


def messages_in(path):
    """Yield the line and text of each string with several words, other than docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        is_string = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if is_string and node not in docstrings and " " in node.value:
            yield node.lineno, node.value


def test_no_message_outside_the_commands_spells_a_flag():
    spelled = [
        f"{path.relative_to(PACKAGE)}:{line}"
        for path in PACKAGE.rglob("*.py")
        if not path.relative_to(PACKAGE).as_posix().startswith(NEVER_SEEN_FROM_PYTHON)
        for line, text in messages_in(path)
        if FLAG.search(SHELL_COMMAND.sub("", text))
    ]
    assert spelled == []


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"lines": True},
        {"text_column": "text"},
        {"text_column": "text", "lines": True},
        {"text_column": "text", "sheet": "first"},
        {"text_column": "text", "item_column": "item", "order_column": "item"},
        {"item_column": "item"},
        {"order_column": "zone"},
        {"chunk_mark": "*"},
        {"chunk_mark": "*", "lines": True},
        {"chunk_mark": "x"},
    ],
    ids=str,
)
def test_errors_name_only_keywords_that_the_function_has(folder, model, keywords):
    calls = {pipeline.score: {}, pipeline.next_referent: {}, pipeline.generate: {"length": 1}}
    for function, more in calls.items():
        for name in FILES:
            try:
                function(model, folder / name, **keywords, **more)
            except UserError as error:
                message = SHELL_COMMAND.sub("", str(error))
                assert not FLAG.search(message)
                advised = set(re.findall(r"`(\w+)(?:=[^`]*)?`", message))
                assert advised & OPTIONS <= set(inspect.signature(function).parameters)


def test_bad_calls_name_their_cause(folder, model, hub_model, monkeypatch):
    monkeypatch.chdir(folder)
    words, ours = pipeline.score(model, "The man left."), released_model("setlm")
    for call, cause in [
        (lambda: pipeline.score(model, Path("list.txt")), "`lines=True`"),
        (lambda: pipeline.score(model, Path("odd.txt")), "`encoding`"),
        (lambda: pipeline.score(model, "a", unit="region"), "`unit='region'` needs items"),
        (lambda: pipeline.score(model, "a", lines="no"), "`lines` takes True or False"),
        (lambda: pipeline.score(model, "a", encoding=8), "8 is no encoding"),
        (lambda: pipeline.score(model, "a", chunk_mark=1), "`chunk_mark` takes a sign"),
        (lambda: pipeline.score(model, 3), "Give a text"),
        (lambda: pipeline.score("a", model), "is not a model"),
        (lambda: pipeline.score(model, "a", against="hf:gpt2"), "is not a model"),
        (lambda: pipeline.score_mentions(model, "a", marked=True, resolver=1), "`marked=True`"),
        (lambda: pipeline.generate(model, "a", resolver=1), "`referents=True`"),
        (lambda: pipeline.generate(model, "a", referents=True), "no `referents=True`"),
        (lambda: pipeline.load_model(ours, context=8), "`start_token=False`"),
        (lambda: pipeline.load_model(ours, referent_weights="w.json"), "`referent_weights`"),
        (lambda: pipeline.load_model(None), "`folder` takes a str or a Path"),
        (lambda: pipeline.load_resolver(1), "`folder` takes"),
        (lambda: pipeline.read_corpus(["a"]), "`path` takes"),
        (lambda: pipeline.coref_score("corpus.jsonl", None), "`response` takes"),
        (lambda: pipeline.compare([ours]), "with `on`"),
        (lambda: pipeline.compare(model, "corpus.jsonl"), "Give a list"),
        (lambda: pipeline.compare({"a": hub_model}, "corpus.jsonl"), "that the pipeline trained"),
        (lambda: pipeline.task("reading-times", model, time_column="t"), "give `times`"),
        (lambda: pipeline.plot_regions(words, "a.png"), "`unit='region'`"),
        (lambda: pipeline.plot_regions("words", "a.png"), "`unit='region'`"),
        (lambda: pipeline.to_text(words), "rows that `generate` returns"),
        (lambda: pipeline.entities("text"), "rows that `annotate` returned"),
        (lambda: model.score(["a"]), "as a str"),
        (lambda: model.log_probability(None), "as a str"),
        (lambda: model.sample(Path("a")), "as a str"),
        (lambda: model.next_referent(1), "as a str"),
    ]:
        with pytest.raises(UserError, match=re.escape(cause)):
            call()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_keyword_that_a_function_lacks_is_refused_by_name(name):
    with pytest.raises(
        TypeError, match=rf"{name}\(\) got an unexpected keyword argument 'is_book'"
    ):
        getattr(pipeline, name)(is_book=True)


def test_a_mistyped_keyword_gets_the_nearest_one(model):
    with pytest.raises(TypeError, match="Did you mean 'text_column'"):
        pipeline.score(model, "a", text_colum="text")


def test_a_function_drops_the_remedies_that_it_lacks():
    from pipeline.api.arguments import exported

    @exported
    def read(plain=False):
        raise UserError("It is a table.", {"plain": "reads it as prose", "sheet": "picks one"})

    with pytest.raises(UserError, match=r"^It is a table\. `plain` reads it as prose\.$"):
        read()


def test_a_command_spells_its_own_flags():
    with options_spelled_as(flags_of(main.commands["score"])):
        assert option("start_token", False) == "--no-start-token"
        assert option("top", 1) == "--top 1"
        assert option("chunk_mark", "*") == "--chunk-mark '*'"
    with options_spelled_as(flags_of(main.commands["bench"].commands["training"])):
        assert option("runs") == option("run") == "--run"


@pytest.mark.parametrize("name", [*FUNCTIONS, *(f"Model.{name}" for name in METHODS)])
def test_help_explains_every_argument_and_has_an_example(name):
    function = getattr(pipeline.Model, name[6:]) if "." in name else getattr(pipeline, name)
    help_text = inspect.getdoc(function)
    for parameter in inspect.signature(function).parameters.keys() - {"self"}:
        assert f"\n    {parameter}: " in help_text
    assert re.search(rf">>> .*\b{function.__name__}\(", help_text)
    assert "." in name or "\nReturns:\n" in help_text


def test_help_names_every_column(folder, model, hub_model):
    marked, corpus = "[Dunia]1 lit the candle", folder / "corpus.jsonl"
    for function, rows in [
        (pipeline.score, pipeline.score(model, "The man.", unit="space", top=1, against=model)),
        (pipeline.score_mentions, pipeline.score_mentions(model, marked, marked=True)),
        (pipeline.next_referent, pipeline.next_referent(hub_model, [marked])),
        (pipeline.generate, pipeline.generate(model, marked, length=1)),
        (pipeline.generate, pipeline.generate(model, marked, length=1, samples=2)),
        (pipeline.coref_score, pipeline.coref_score(corpus, corpus)),
        (pipeline.Corpus, pipeline.read_corpus(corpus).tokens),
        (pipeline.Corpus, pipeline.read_corpus(corpus).mentions),
    ]:
        assert set(rows) <= set(re.findall(r"\w+", function.__doc__))


def test_the_commands_and_functions_have_the_same_input_options():
    assert set(INPUT_KEYWORDS) <= set(inspect.signature(pipeline.score).parameters)
    assert set(INPUT_KEYWORDS) <= set(flags_of(main.commands["score"]))


def test_a_model_shows_only_what_users_call(model):
    facts = ["about", "context", "has_entities", "name", "predicts_referents", "vocabulary"]
    assert isinstance(model, entitylm.Model)
    assert {name for name in dir(model) if not name.startswith("_")} == {*facts, *METHODS}
    pd.testing.assert_frame_equal(
        model.score("The man left."), pipeline.score(model, "The man left.")
    )
    with pytest.raises(TypeError, match="positional arguments"):
        model.score("Mary left.", 1)


def test_a_hub_models_rows_keep_their_columns_and_the_terminal_shows_the_filled_ones(
    folder, model, hub_model
):
    ours, theirs = (pipeline.score(each, "The man left.") for each in (model, hub_model))
    assert list(ours) == list(theirs)
    prefix = "[The man]1 loved [the woman]2 because"
    assert pipeline.next_referent(hub_model, prefix)["p_mention"].isna().all()
    heading = cli(folder, "next", "hf:gpt2", prefix).stdout.splitlines()[0]
    assert heading.split() == ["entity", "mention", "probability", "p_pronoun"]


def test_the_wheel_marks_both_packages_as_typed(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    assert {"entitylm/py.typed", "pipeline/py.typed"} <= set(ZipFile(wheel).namelist())


def test_a_name_imports_only_its_own_module():
    program = "import sys, pipeline; pipeline.load_model; print(*sys.modules)"
    imported = set(shell(ROOT, "python", "-c", program).stdout.split())
    assert not imported & {"pandas", "torch", "pipeline.api.scoring"}
