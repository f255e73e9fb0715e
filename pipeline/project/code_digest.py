"""Which of the package's files a stage or a run uses, and a digest of what those files do.

Runs, checkpoints and studies are all keyed by such digests, so an edit re-runs only what it can
affect. This module only parses the source, and imports none of it.

A Python file refers to the modules that it imports, the models and backbones that it fetches by
name, and the data files whose names it spells out. A plugin is a file directly in one of the
folders where users write their own: models, backbones and tasks.
"""

import ast
import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.base.errors import UserError
from pipeline.base.plugins import names_in
from pipeline.base.snapshot import PACKAGE, read_source

if TYPE_CHECKING:
    from pipeline.config import RunSettings

RESOLVER_STAGES = ("encode", "train-resolver", "resolve")

_PLUGIN_FOLDERS = ("models", "backbones", "tasks")
# Each function that fetches a plugin by its name is listed with the folder that it looks in.
_FETCHERS = {"model_class": "models", "backbone_class": "backbones"}
_IMPORTERS = ("import_module", "__import__")


# The files of a stage or a run


def stage_digests() -> dict[str, str]:
    """Return a hash of the code that each pipeline stage uses, by the stage's name in dvc.yaml."""
    stages = (name.replace("_", "-") for name in names_in("stages"))
    return {stage: code_digest(stage_files(stage)) for stage in stages}


def stage_files(stage: str, package: Path = PACKAGE) -> set[Path]:
    """Return the package's code and data files that a DVC stage, such as "train", depends on.

    The files of models and backbones that only the settings choose are left out.
    """
    roots = [package / f"stages/{stage.replace('-', '_')}.py"]
    if stage == "run-task":
        roots += package.glob("tasks/*.py")
    return imported_files(roots, package)


def training_files(run: "RunSettings", package: Path = PACKAGE) -> set[Path]:
    """Return the package's code and data files needed to train a model with the settings `run`."""
    roots = [package / f"models/{run.model.kind}.py"]
    # Before the run's own model, training may fit the plain one, or the model's `baseline`.
    if run.corpora:
        kinds = {kind for path in imported_files(roots, package) for kind in _baselines_in(path)}
        baseline_files = (package / f"models/{kind}.py" for kind in kinds)
        roots += [file for file in baseline_files if file.is_file()]
    if run.corpora or run.train.warm_start_epochs:
        roots.append(package / "models/rnn.py")
    roots.append(package / f"backbones/{run.model.backbone}.py")
    return stage_files("train", package) | imported_files(roots, package)


def imported_files(roots: Iterable[Path], package: Path = PACKAGE) -> set[Path]:
    """Return `roots` and every file of the package that they refer to, directly or not."""
    reached: set[Path] = set()
    waiting = list(roots)
    while waiting:
        path = waiting.pop()
        if path not in reached:
            reached.add(path)
            if path.suffix == ".py":
                waiting += _files_named_in(path, package)
    return reached


def _baselines_in(path: Path) -> list[str]:
    """Return each model name that a Python file assigns to `baseline`, as in `baseline = "rnn"`.

    A model's class names in this way another model that training may fit before it.
    """
    if path.suffix != ".py":
        return []
    kinds = []
    for node in ast.walk(_parsed(read_source(path), path)):
        match node:
            case (
                ast.Assign(targets=[ast.Name(id="baseline")], value=ast.Constant(value=str(kind)))
                | ast.AnnAssign(target=ast.Name(id="baseline"), value=ast.Constant(value=str(kind)))
            ):
                kinds.append(kind)
    return kinds


# What one file refers to


def _files_named_in(path: Path, package: Path) -> list[Path]:
    """Return the code and data files of `package` that the Python file `path` refers to directly.

    Raise UserError if it imports a file of the project that lies outside the package.
    """
    tree = _parsed(read_source(path), path)
    project = package.parent
    subpackage = ".".join(path.parent.relative_to(project).parts)
    is_plugin = path.parent.parent == package and path.parent.name in _PLUGIN_FOLDERS
    names = [*_imports(tree, subpackage), *_fetched_modules(tree, subpackage, package, is_plugin)]
    files = _module_files(names, project)

    # Without a dvc.yaml, the package is an installed one, and its neighbours are libraries.
    outside = [file.relative_to(project) for file in files if not file.is_relative_to(package)]
    if outside and (project / "dvc.yaml").exists():
        raise UserError(
            f"{path.relative_to(project)} imports {outside[0]}, where DVC would not notice an "
            f"edit. Move it into {package.name}/."
        )

    # The package's own __init__.py only hands out its functions. config.py only checks settings,
    # whose values a stage depends on anyway, unless a plugin takes a function or constant from it.
    passed_over = {package / "__init__.py", package / "config.py"}
    from_config = [name.rpartition(".")[2] for name in names if name.startswith("pipeline.config.")]
    if is_plugin and any(name.isupper() or name.islower() for name in from_config):
        passed_over.remove(package / "config.py")
    code = [file for file in files if file.is_relative_to(package) and file not in passed_over]
    return [*code, *_data_files(tree, path, package)]


@cache
def _parsed(source: bytes, path: Path) -> ast.Module:
    """Return the syntax tree of `source`. A syntax error becomes a UserError that names `path`."""
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise UserError(f"{path}:{error.lineno}: {error.msg}.") from None


def _module_files(dotted_names: Iterable[str], project: Path) -> list[Path]:
    """Return the Python files under `project` that importing these dotted names would run."""
    modules: set[str] = set()
    for name in dotted_names:
        # Importing a.b runs a/__init__.py too, so every prefix of the name counts.
        parts = name.split(".")
        modules.update("/".join(parts[:length]) for length in range(1, len(parts) + 1))
    candidates = (
        project / f"{module}{ending}" for module in modules for ending in (".py", "/__init__.py")
    )
    return [file for file in candidates if file.is_file()]


def _imports(node: ast.AST, subpackage: str) -> Iterator[str]:
    """Yield the full dotted name of everything that the code in `node` imports at run time.

    `from a import b` gives "a.b", whether or not b is a module. Relative imports start from
    `subpackage`, the dotted name of the file's folder.
    """
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), subpackage)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        for child in node.orelse:
            yield from _imports(child, subpackage)
    elif not isinstance(node, ast.expr):  # An expression cannot hold an import statement.
        for part in ast.iter_child_nodes(node):
            yield from _imports(part, subpackage)


def _fetched_modules(
    tree: ast.Module, subpackage: str, package: Path, is_plugin: bool
) -> Iterator[str]:
    """Yield the dotted name of each module that a call such as `model_class("setlm")` loads.

    `tree` is a parsed file. If that defines a model, backbone or task (`is_plugin`) and works the
    name out as it runs, every module that it could mean is yielded. Elsewhere such a name comes
    from a run's settings, and `training_files` adds that file.
    """
    for function, arguments in _calls(tree):
        name = None
        if arguments and isinstance(arguments[0], ast.Constant):
            name = str(arguments[0].value)
        if function in _FETCHERS and name:
            yield f"{package.name}.{_FETCHERS[function]}.{name}"
        elif function in _IMPORTERS and name:
            yield resolve_name(name, subpackage)
        elif is_plugin and function in (*_FETCHERS, *_IMPORTERS, "find_class"):
            plugin_folder = subpackage.rpartition(".")[2]
            folder = _FETCHERS.get(function, plugin_folder)
            for file in package.glob(f"{folder}/*.py"):
                yield f"{package.name}.{folder}.{file.stem}"


@cache
def _calls(tree: ast.Module) -> list[tuple[str, list[ast.expr]]]:
    """Return (function's name, arguments) for each call in a module.

    A function that was imported `as` something else is listed under its original name.
    """
    nodes = list(ast.walk(tree))
    original_names = {node.asname: node.name for node in nodes if isinstance(node, ast.alias)}
    calls = []
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
                calls.append((original_names.get(name, name), arguments))
    return calls


def _data_files(tree: ast.Module, path: Path, package: Path) -> Iterator[Path]:
    """Yield the package's data files that a string in the module at `path` names.

    The string may be relative to the module's folder, to the package or to the project. A folder
    without Python files stands for all that it holds. ATTRIBUTION files are not data.
    """
    for name, may_be_folder in _possible_paths(tree):
        for root in (path.parent, package, package.parent):
            target = Path(os.path.normpath(root / name))
            if not target.is_relative_to(package):
                continue
            is_data_folder = may_be_folder and target.is_dir() and not any(target.glob("*.py"))
            files = target.rglob("[!.]*") if is_data_folder else [target]
            for file in files:
                if file.is_file() and file.suffix != ".py" and file.stem != "ATTRIBUTION":
                    yield file


@cache
def _possible_paths(tree: ast.Module) -> set[tuple[str, bool]]:
    """Return (string, whether it may name a folder) for each string that could be a path.

    Any word may be a folder's name by chance. So folders, and names without a dot, count only in
    a module that uses `__file__`.
    """
    nodes = list(ast.walk(tree))
    uses_own_path = any(isinstance(node, ast.Name) and node.id == "__file__" for node in nodes)
    constants = (node.value for node in nodes if isinstance(node, ast.Constant))
    strings = {value for value in constants if isinstance(value, str)}
    return {
        (text, uses_own_path)
        for text in strings
        if len(text) < 100 and text.isprintable() and (uses_own_path or "." in text)
    }


# The digest


def code_digest(files: Iterable[Path]) -> str:
    """Return one hexadecimal digest of what the code and data `files` do.

    It ignores their names and order, comments, docstrings, layout and the wording of messages.
    """
    digests = sorted(_digest_of_file(file) for file in files)
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def _digest_of_file(path: Path) -> str:
    """Return a digest of a Python file's syntax tree, or of any other file's bytes."""
    content = read_source(path)
    if path.suffix == ".py":
        return _digest_of_source(content)
    # Git may change a text file's line ends.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


@cache
def _digest_of_source(source: bytes) -> str:
    """Return a digest of the syntax tree of `source`, without docstrings and messages' words."""
    tree = ast.parse(source)
    message_strings = _message_strings(tree)

    def simplified(node: object) -> object:
        """Return `node` as nested lists and tuples, with "text" in place of each message."""
        if isinstance(node, list):
            return [simplified(child) for child in node if not _is_docstring(child)]
        if not isinstance(node, ast.AST):
            return node
        if node in message_strings:
            return "text"
        # Empty fields are left out, since each Python version adds some.
        fields = [
            (name, simplified(value))
            for name, value in ast.iter_fields(node)
            if value not in (None, [])
        ]
        return type(node).__name__, fields

    return hashlib.sha256(ascii(simplified(tree)).encode()).hexdigest()


def _message_strings(tree: ast.Module) -> set[ast.AST]:
    """Return the nodes of the strings that only end up in an error or a log message.

    These are the strings in a `raise` or a log call, and those in variables that nothing else
    reads.
    """
    nodes = list(ast.walk(tree))
    in_messages = {part for node in nodes if _is_message(node) for part in ast.walk(node)}

    reads = [node for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Load]
    read_in_messages = {node.id for node in reads if node in in_messages}
    read_elsewhere = {node.id for node in reads if node not in in_messages}
    message_variables = read_in_messages - read_elsewhere

    # Another file may read a public constant or a class attribute, so only the variables of
    # functions and private names qualify.
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    in_functions = {part for function in functions for part in ast.walk(function)}
    for node in nodes:
        if isinstance(node, ast.Assign):
            names = [ast.unparse(target) for target in node.targets]
            is_private = node in in_functions or all(name.startswith("_") for name in names)
            if is_private and message_variables.issuperset(names):
                in_messages.update(ast.walk(node.value))
    return {node for node in in_messages if _is_string(node)}


def _is_message(node: ast.AST) -> bool:
    """Return whether `node` is a `raise` statement, or a call such as `log.info(...)`."""
    match node:
        case ast.Raise() | ast.Call(func=ast.Attribute(value=ast.Name(id="log"))):
            return True
    return False


def _is_docstring(node: object) -> bool:
    """Return whether `node` is a statement that consists of nothing but a string."""
    return isinstance(node, ast.Expr) and _is_string(node.value)


def _is_string(node: ast.AST) -> bool:
    """Return whether `node` is a string literal or an f-string."""
    is_literal = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return is_literal or isinstance(node, ast.JoinedStr)
