"""A study's YAML file, and the checked params of each of its conditions.

A *condition* is the project's params.yaml with some settings overridden.
"""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from pipeline.base import layout
from pipeline.base.errors import UserError, quoted
from pipeline.base.validation import read_yaml, validate
from pipeline.config import Params, PlainName, Section, checked_params
from pipeline.project.template import more_entries, more_runs, networks_of
from pipeline.report.claims import CLAIMS
from pipeline.study.experiments import compares_resolvers
from pipeline.training.configure import network_of, settings_in_force

# The keys are dotted, as for `dvc exp run -S`. `runs` and `resolvers` list the entries to make.
Overrides = dict[str, Any]
ViewName = Literal["verdicts", "against_plain", "decisions", "size", "scale", "distance", "best"]


class StudyFile(BaseModel):
    """The keys of a study's YAML file."""

    model_config = Section.model_config

    title: str
    about: str = ""  # a paragraph for its page
    settings: Overrides = Field(default_factory=dict)  # These hold in all conditions.
    conditions: dict[PlainName, Overrides | None] = Field(default_factory=dict)
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    baseline: str | None = None  # the condition that the others are set against
    contender: str | None = None  # the run that is set against all others
    claim: str | None = None  # the paper's claim that the study is about, in the report's words
    show: list[ViewName] = Field(default_factory=list)
    seed_by_seed: bool = False  # Each seed is an experiment, and is kept as soon as it finishes.


@dataclass(frozen=True)
class Condition:
    """One condition, or one seed of it."""

    name: str
    overrides: Overrides
    params: Params
    seed: int | None = None  # if this is only one seed of the condition

    @property
    def label(self) -> str:
        """Return the condition's name, followed by its seed if each seed is run separately."""
        return self.name if self.seed is None else f"{self.name}-seed{self.seed}"


@dataclass(frozen=True)
class Study:
    """A study whose conditions have all been checked."""

    name: str
    file: StudyFile
    project_params: dict[str, Any]  # params.yaml before any override
    conditions: dict[str, Condition]

    @cached_property
    def parts(self) -> list[Condition]:
        """Return the study's conditions (variants of the settings), one per experiment to run.

        With `seed_by_seed` in the study's file, each comes once per training seed, with just that
        seed.
        """
        if not self.file.seed_by_seed:
            return list(self.conditions.values())
        return [
            replace(
                condition, params=condition.params.model_copy(update={"seeds": [seed]}), seed=seed
            )
            for condition in self.conditions.values()
            for seed in condition.params.seeds
        ]


def load_study(name: str) -> Study:
    """Return the checked study. `name` is that of a file in pipeline/studies, or a YAML file's
    path.
    """
    path = Path(name) if name.endswith((".yaml", ".yml")) else layout.STUDIES / f"{name}.yaml"
    project_params = read_yaml(layout.PARAMS)
    validate(Params, project_params, str(layout.PARAMS))
    if not path.is_file():
        known = ", ".join(sorted(file.stem for file in layout.STUDIES.glob("*.yaml")))
        raise UserError(f"{quoted(name)} is not a study. Give a YAML file, or one of {known}.")
    file = validate(StudyFile, read_yaml(path), str(path))
    conditions = {}
    for label, condition_overrides in _expand(file, path).items():
        overrides = file.settings | condition_overrides
        try:
            params = apply_overrides(overrides, project_params)
        except UserError as error:
            raise UserError(f"{path}, condition {label}: {error}") from None
        conditions[label] = Condition(label, overrides, params)
    study = Study(path.stem, file, project_params, conditions)
    _check_one_subject(study, path)
    _check_distinct(study, path)
    _check_pairing(study, path)
    runs = dict.fromkeys(run for condition in conditions.values() for run in condition.params.runs)
    if file.contender is not None and file.contender not in runs:
        raise UserError(f"{path}: the contender should be one of {', '.join(runs)}.")
    wordings = [claim.text for claim in CLAIMS]
    if file.claim is not None and file.claim not in wordings:
        raise UserError(f"{path}: the claim should be one of these: {'; '.join(wordings)}.")
    return study


def _expand(file: StudyFile, path: Path) -> dict[str, Overrides]:
    """Return the settings that each variant of a study changes, by the variant's name.

    A variant is one of the file's conditions at one point of its grid of values.
    """
    if not file.conditions and not file.grid:
        raise UserError(f"{path} has neither conditions nor a grid.")
    expanded = {}
    for name, overrides in (file.conditions or {"": {}}).items():
        for values in product(*file.grid.values()):
            point = dict(zip(file.grid, values, strict=True))
            parts = [f"{key.rpartition('.')[2]}-{value}" for key, value in point.items()]
            label = "_".join(filter(None, [name, *parts]))
            if label in expanded:
                raise UserError(f"{path}: two conditions would be named {quoted(label)}.")
            expanded[label] = (overrides or {}) | point
    return expanded


def apply_overrides(overrides: Overrides, project_params: dict[str, Any]) -> Params:
    """Return the checked params of one condition: the project's, with `overrides` applied."""
    values = copy.deepcopy(project_params)
    # A study may list runs and resolvers that params.yaml lacks, if `entitylm add` knows them.
    presets = {"runs": more_runs(), "resolvers": more_entries()["resolvers"]}
    for section, known in presets.items():
        if isinstance(names := overrides.get(section), list):
            entries = values.get(section, {})
            values[section] = entries | {key: known[key] for key in known if key in names} | entries
    values["pretrained"] = more_entries()["pretrained"] | values.get("pretrained", {})
    # A study reads only the further corpora that it names itself, and sets only its own tasks.
    values |= {"corpora": {}, "annotations": {}, "test_corpora": {}, "tasks": {}}
    values["vocab"].pop("corpus", None)  # It names an entry of `corpora`.
    for key, value in overrides.items():
        if key not in presets:
            _set(values, key, value)

    kept: dict[str, Any] = {}
    for section, known in presets.items():
        entries = values.get(section, {})
        names = overrides.get(section, list(entries) if section == "runs" else [])
        if not isinstance(names, list) or any(name not in list(entries) for name in names):
            raise UserError(f"{section} should be a list of some of {', '.join(entries | known)}.")
        kept[section] = {name: entry for name, entry in entries.items() if name in names}
    # The runs that are left out are checked too, so that a mistyped override of one is noticed.
    params = checked_params(values, str(layout.PARAMS))
    for run in params.runs:
        settings_in_force(params, run)
    kept["pretrained"] = {name: values["pretrained"][name] for name in networks_of(kept["runs"])}
    return validate(Params, values | kept, str(layout.PARAMS))


def _set(values: dict[str, Any], dotted_key: str, value: object) -> None:
    """Put `value` into the nested `values`, at a key such as "runs.setlm.hidden"."""
    *sections, last = dotted_key.split(".")
    section: Any = values
    for name in sections:
        section = section.get(name) if isinstance(section, dict) else None
    if not isinstance(section, dict):
        raise UserError(f"{quoted(dotted_key)} is not a setting of params.yaml.")
    if isinstance(value, dict) and last in section:
        raise UserError(f"give the keys in {dotted_key} one by one, as {dotted_key}.KEY.")
    section[last] = copy.deepcopy(value)


def _check_one_subject(study: Study, path: Path) -> None:
    """Raise UserError if a study mixes evaluating coreference resolvers and language models.

    It also does so if the study asks for an experiment per seed (`seed_by_seed`), but has tasks or
    compares resolvers.
    """
    file, conditions = study.file, study.conditions.values()
    if file.seed_by_seed and any(
        c.params.tasks or compares_resolvers(c.params) for c in conditions
    ):
        raise UserError(f"{path}: seed_by_seed is for a study of runs, without tasks.")
    if not any(compares_resolvers(condition.params) for condition in conditions):
        return
    speaks_of_runs = file.baseline or file.contender or file.show
    if speaks_of_runs or any(
        "runs" in condition.overrides or not compares_resolvers(condition.params)
        for condition in conditions
    ):
        raise UserError(
            f"{path}: a study of resolvers lists `resolvers` in every condition, and has no runs, "
            "baseline, contender or show."
        )


def _check_distinct(study: Study, path: Path) -> None:
    """Raise UserError if two conditions come to the same settings.

    An override that another setting hides would otherwise pass for a null result.
    """
    condition_with: dict[str, str] = {}
    for name, condition in study.conditions.items():
        params = condition.params
        in_force = params.model_dump_json(exclude={"model", "backbones", "train", "runs"})
        for run in params.runs:
            in_force += settings_in_force(params, run).model_dump_json()
        if (earlier := condition_with.setdefault(in_force, name)) != name:
            raise UserError(
                f"{path}: {earlier} and {name} have the same settings in force. The top of "
                "params.yaml says which setting wins."
            )


def _check_pairing(study: Study, path: Path) -> None:
    """Raise UserError if conditions are to be set against each other, but will not be comparable.

    measures.frame.comparable decides that from the results. This foresees it from the settings, so
    that no hours of training are lost.
    """
    baseline = study.file.baseline
    if baseline is not None and baseline not in study.conditions:
        raise UserError(f"{path}: the baseline should be one of {', '.join(study.conditions)}.")
    if baseline is None and "best" not in study.file.show:
        return

    def shared_settings(params: Params) -> tuple[object, ...]:
        """Return the settings that decide the scored text, the vocabulary and the resamples."""
        fixed = params.corpora.get(params.vocab.corpus or "")
        vocabulary_source = (fixed.source, fixed.split) if fixed else None
        data = params.corpus, params.corpora_for("dev"), vocabulary_source
        return *data, params.vocab, params.evaluate.split, params.seeds, params.report

    spells_words: dict[str, set[bool]] = {}
    for condition in study.conditions.values():
        for run in condition.params.runs:
            settings = settings_in_force(condition.params, run)
            spells_words.setdefault(run, set()).add(
                bool(settings.model.pieces or network_of(settings))
            )
    if mixed := [run for run, answers in spells_words.items() if len(answers) > 1]:
        raise UserError(
            f"{path}: {mixed[0]} has pieces in some conditions and whole words in others. Bits per "
            "word cannot be compared with a closed vocabulary's perplexity."
        )
    first, *others = study.conditions.values()
    for other in others:
        if shared_settings(other.params) != shared_settings(first.params):
            raise UserError(
                f"{path}: {other.name} cannot be compared with {first.name}. A baseline or a best "
                "condition needs the same corpus, vocab, evaluate.split, seeds and report "
                "settings, and the same `corpora` for tuning and for the vocabulary."
            )
