"""A study's YAML file, and the checked params of each of its conditions."""

import copy
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from pipeline.base import layout
from pipeline.base.errors import UserError, quoted
from pipeline.base.validation import read_yaml, validate
from pipeline.config import Params, PlainName, Section, checked_params
from pipeline.project.template import more_entries, more_runs, networks_of
from pipeline.study.experiments import compares_resolvers
from pipeline.training.configure import network_of, resolve_run

Overrides = dict[str, Any]  # dotted keys as for `-S`; `runs` and `resolvers` list what to make
ViewName = Literal["verdicts", "against_plain", "size", "scale", "distance", "best"]


class StudyFile(BaseModel):
    model_config = Section.model_config

    title: str
    about: str = ""  # a paragraph for its page
    settings: Overrides = Field(default_factory=dict)
    conditions: dict[PlainName, Overrides | None] = Field(default_factory=dict)
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    baseline: str | None = None
    contender: str | None = None
    show: list[ViewName] = Field(default_factory=list)


@dataclass(frozen=True)
class Condition:
    name: str
    overrides: Overrides
    params: Params


@dataclass(frozen=True)
class Study:
    name: str
    file: StudyFile
    project_params: dict[str, Any]
    conditions: dict[str, Condition]


def load_study(name: str) -> Study:
    """`name` is that of a file in pipeline/studies, or the path of a YAML file."""
    path = Path(name) if name.endswith((".yaml", ".yml")) else layout.STUDIES / f"{name}.yaml"
    project_params = read_yaml(layout.PARAMS)
    validate(Params, project_params, str(layout.PARAMS))
    if not path.is_file():
        known = ", ".join(sorted(each.stem for each in layout.STUDIES.glob("*.yaml")))
        raise UserError(f"{quoted(name)} is not a study. Give a YAML file, or one of {known}.")
    file = validate(StudyFile, read_yaml(path), str(path))
    conditions = {}
    for label, own in _expand(file, path).items():
        overrides = file.settings | own
        try:
            conditions[label] = Condition(
                label, overrides, apply_overrides(overrides, project_params)
            )
        except UserError as error:
            raise UserError(f"{path}, condition {label}: {error}") from None
    study = Study(path.stem, file, project_params, conditions)
    _check_one_subject(study, path)
    _check_distinct(study, path)
    _check_comparable(study, path)
    runs = dict.fromkeys(run for each in conditions.values() for run in each.params.runs)
    if file.contender is not None and file.contender not in runs:
        raise UserError(f"{path}: the contender should be one of {', '.join(runs)}.")
    return study


def _expand(file: StudyFile, path: Path) -> dict[str, Overrides]:
    """Each condition at each point of the grid."""
    if not file.conditions and not file.grid:
        raise UserError(f"{path} has neither conditions nor a grid.")
    expanded = {}
    for name, own in (file.conditions or {"": {}}).items():
        for values in product(*file.grid.values()):
            point = dict(zip(file.grid, values, strict=True))
            parts = [f"{key.rpartition('.')[2]}-{value}" for key, value in point.items()]
            label = "_".join(filter(None, [name, *parts]))
            if label in expanded:
                raise UserError(f"{path}: two conditions would be named {quoted(label)}.")
            expanded[label] = (own or {}) | point
    return expanded


def apply_overrides(overrides: Overrides, project_params: dict[str, Any]) -> Params:
    values = copy.deepcopy(project_params)
    lists = {"runs": more_runs(), "resolvers": more_entries()["resolvers"]}
    for section, more in lists.items():
        if isinstance(named := overrides.get(section), list):
            own = values.get(section, {})
            values[section] = own | {key: more[key] for key in more if key in named} | own
    values["pretrained"] = more_entries()["pretrained"] | values.get("pretrained", {})
    # A study reads only the further corpora that it names itself, and sets only its own tasks.
    values |= {"corpora": {}, "annotations": {}, "test_corpora": {}, "tasks": {}}
    values["vocab"].pop("corpus", None)  # it names an entry of `corpora`
    for key, value in overrides.items():
        if key in lists:
            continue
        *sections, last = key.split(".")
        place: Any = values
        for section in sections:
            place = place.get(section) if isinstance(place, dict) else None
        if not isinstance(place, dict):
            raise UserError(f"{quoted(key)} is not a setting of params.yaml.")
        if isinstance(value, dict) and last in place:
            raise UserError(f"give the keys in {key} one by one, as {key}.KEY.")
        place[last] = copy.deepcopy(value)
    kept: dict[str, Any] = {}
    for section, more in lists.items():
        own = values.get(section, {})
        named = overrides.get(section, list(own) if section == "runs" else [])
        if not isinstance(named, list) or any(name not in list(own) for name in named):
            raise UserError(f"{section} should be a list of some of {', '.join(own | more)}.")
        kept[section] = {name: entry for name, entry in own.items() if name in named}
    params = checked_params(values, str(layout.PARAMS))
    for run in params.runs:
        resolve_run(params, run)
    kept["pretrained"] = {name: values["pretrained"][name] for name in networks_of(kept["runs"])}
    return validate(Params, values | kept, str(layout.PARAMS))


def _check_one_subject(study: Study, path: Path) -> None:
    if not any(compares_resolvers(each.params) for each in study.conditions.values()):
        return
    file = study.file
    speaks_of_runs = file.baseline or file.contender or file.show
    if speaks_of_runs or any(
        "runs" in each.overrides or not compares_resolvers(each.params)
        for each in study.conditions.values()
    ):
        raise UserError(
            f"{path}: a study of resolvers lists `resolvers` in every condition, and has no runs, "
            "baseline, contender or show."
        )


def _check_distinct(study: Study, path: Path) -> None:
    """An override that another setting hides would pass for a null result."""
    seen: dict[str, str] = {}
    for name, condition in study.conditions.items():
        params = condition.params
        in_force = params.model_dump_json(exclude={"model", "backbones", "train", "runs"})
        in_force += "".join(resolve_run(params, run).model_dump_json() for run in params.runs)
        if (twin := seen.setdefault(in_force, name)) != name:
            raise UserError(
                f"{path}: {twin} and {name} have the same settings in force. The top of "
                "params.yaml says which setting wins."
            )


def _check_comparable(study: Study, path: Path) -> None:
    """Perplexities on other text, or with other words unknown, cannot be compared."""
    baseline = study.file.baseline
    if baseline is not None and baseline not in study.conditions:
        raise UserError(f"{path}: the baseline should be one of {', '.join(study.conditions)}.")
    if baseline is None and "best" not in study.file.show:
        return

    def pairing(params: Params) -> tuple[object, ...]:
        fixed = params.corpora.get(params.vocab.corpus or "")
        data = params.corpus, params.corpora_for("dev"), fixed and (fixed.source, fixed.split)
        return *data, params.vocab, params.evaluate.split, params.seeds, params.report

    scales: dict[str, set[bool]] = {}
    for condition in study.conditions.values():
        for run in condition.params.runs:
            settings = resolve_run(condition.params, run)
            scales.setdefault(run, set()).add(bool(settings.model.pieces or network_of(settings)))
    if mixed := [run for run, found in scales.items() if len(found) > 1]:
        raise UserError(
            f"{path}: {mixed[0]} has pieces in some conditions and whole words in others. Bits per "
            "word cannot be compared with a closed vocabulary's perplexity."
        )
    first, *others = study.conditions.values()
    for other in others:
        if pairing(other.params) != pairing(first.params):
            raise UserError(
                f"{path}: {other.name} cannot be compared with {first.name}. A baseline or a best "
                "condition needs the same corpus, vocab, evaluate.split, seeds and report "
                "settings, and the same `corpora` for tuning and for the vocabulary."
            )
