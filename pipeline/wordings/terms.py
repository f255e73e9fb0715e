"""The weights of equations.py: what each one multiplies, and the JSON file that holds them.

A *term* is one named weight, with the features that it multiplies. Terms come in groups, and a
group gives a score in each of several *columns*, such as one for each opening of a noun phrase. A
column has *labels*, and a term may count only in the columns with certain labels. So the term
"new: he she" multiplies the feature `new`, and only where the pronoun's person is "he" or "she".

The names of groups and terms are the keys of weights.json, so they cannot be changed.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from pipeline.base.errors import UserError
from pipeline.base.files import check_format, read_json
from pipeline.base.validation import validate
from pipeline.config import Section
from pipeline.text.forms import DETERMINERS, OPENINGS, PERSONS, PRONOUNS
from pipeline.wordings.discourse import SALIENCE
from pipeline.wordings.features import FORM_FEATURES, LINK_FEATURES, MATCH_FEATURES, ROW_FEATURES
from pipeline.wordings.reader import THIRD_PERSONS

BUILTIN_WEIGHTS = Path(__file__).with_name("weights.json")
_FORMAT_VERSION = 2

# Each feature of a term, with the labels of the columns in which it counts. No labels mean all.
_Term = Mapping[str, Collection[str]]

CLASH = "clash"  # the name of the terms for a wording that can hardly mean the entity


class TermGroup:
    """The terms of one linear score, which is computed for several columns at once."""

    def __init__(
        self,
        features: Sequence[str],
        columns: Sequence[Collection[str]],
        terms: Mapping[str, _Term],
    ) -> None:
        """Lay out `terms` over the named `features`. Each of `columns` is given by its labels."""
        self.names = list(terms)
        # [term, feature, column]: 1 where the term's weight multiplies the feature in the column
        self._masks = torch.zeros(len(terms), len(features), len(columns))
        for mask, term in zip(self._masks, terms.values(), strict=True):
            for feature, labels in term.items():
                counts = [not labels or not set(labels).isdisjoint(column) for column in columns]
                mask[features.index(feature)] = torch.tensor(counts)

    def scores(self, features: Tensor, weights: Tensor) -> Tensor:
        """Return linear scores [item, column] of `features` [item, feature] under `weights` [term].

        A column is one case to be scored, such as one kind of determiner. Each weight (term)
        multiplies only its own features, and only in the columns to which it applies.
        """
        return features @ torch.tensordot(weights, self._masks, 1)


def _in_all_columns(features: Sequence[str]) -> dict[str, _Term]:
    """Return definitions that give each of `features` its own weight in a linear score.

    So ["once"] gives `{"once": {"once": ()}}`: the weight's name, the feature that it multiplies,
    and no limit on the cases (columns) in which it counts, such as kinds of determiner.
    """
    return {name: {name: ()} for name in features}


def _by_label(feature: str, label_sets: Sequence[str]) -> dict[str, _Term]:
    """Return definitions that give `feature` a separate weight for each set of cases.

    A set is written as labels with blanks between. So "new" and ["he she"] give `{"new: he she":
    {"new": ["he", "she"]}}`: a weight named "new: he she", which multiplies the feature "new" only
    when a pronoun like "he" or "she" is scored.
    """
    return {f"{feature}: {labels}": {feature: labels.split()} for labels in label_sets}


# A role is a pair of person and case. Pronouns of one role have the same r(entity | pronoun).
_ROLES = [(pronoun.person, pronoun.case) for pronoun in PRONOUNS]
PRONOUN_ROLES = list(dict.fromkeys(_ROLES))
ROLE_OF_PRONOUN = torch.tensor([PRONOUN_ROLES.index(role) for role in _ROLES])  # [PRONOUNS]
_PERSONAL = [person for person in PERSONS if person != "this"]
_OPENING_COLUMNS = [[opening] for opening in OPENINGS]
_ANY_DETERMINER = " ".join(DETERMINERS)
# The feature `is_another` gets its weight under the name CLASH.
_PLAIN_MATCHES = [name for name in MATCH_FEATURES if name != "is_another"]
# A corpus's first entity is its topic, but a stimulus's is merely its subject. So it has no weight.
_SALIENCE = [name for name in SALIENCE if name != "first_entity"]
# These leave out `new`, which the groups that use them weigh by label.
_ENTITY_FEATURES = [*(name for name in _SALIENCE if name != "new"), "animate"]

TERMS = {
    # The scores of r(entity | pronoun)
    "pronoun": TermGroup(
        ROW_FEATURES,
        PRONOUN_ROLES,
        {
            **_in_all_columns([name for name in _ENTITY_FEATURES if name != "clause_subject"]),
            **_in_all_columns(["log_share_of_names"]),
            "has had this person": {f"ever_{person}": [person] for person in _PERSONAL},
            "last had this person": {f"last_{person}": [person] for person in _PERSONAL},
            "its nouns fit": {f"fits_{person}": [person] for person in THIRD_PERSONS},
            **_by_label("new", ["i we you", "he she", "it", "they", "this", "possessor"]),
            **_by_label("has_pronoun", ["i we you he she it they"]),
            **_by_label("plural", ["we they", "i he she it"]),
            **_by_label("noun", ["i we you"]),
            **_by_label("speaker", ["i we you"]),
            **_by_label("animate", ["i we you", "it this"]),
            **_by_label("person", ["it this"]),
            **_by_label("log_mentions_back", ["i we you", "it this"]),
            **_by_label("current_subject", ["object", "possessor"]),
            **_by_label("latest", ["object", "possessor"]),
            **_by_label("clause_subject", ["subject", "possessor"]),
            **_by_label("new", ["reflexive"]),
            "its gender fits": {"leans_he": ["he"], "leans_she": ["she"]},
            CLASH: {
                **{f"is_not_{person}": [person] for person in THIRD_PERSONS},
                "clause_subject": ["object"],  # "John hurt him" is not about John
                "beside_clause_subject": ["reflexive"],  # "John hurt himself" is only about John
            },
        },
    ),
    # The scores of r(entity | noun form) for an entity that has no link to the form
    "noun": TermGroup(
        ROW_FEATURES,
        _OPENING_COLUMNS,
        {
            **_in_all_columns([*_ENTITY_FEATURES, "new_whole_phrase"]),
            **_by_label("new", OPENINGS),
            **_by_label("name", ["capital"]),
            **_by_label("copula_subject", ["indefinite"]),
            **_by_label("before_comma", ["capital"]),
        },
    ),
    # A link multiplies its entity's odds under "noun" by 1 + exp(this score).
    "link": TermGroup(
        LINK_FEATURES,
        _OPENING_COLUMNS,
        {
            **_by_label("link", OPENINGS),
            **_in_all_columns(
                [name for name in LINK_FEATURES if name != "link" and not name.startswith("was_")]
            ),
            "opened alike": {f"was_{opening}": [opening] for opening in OPENINGS},
        },
    ),
    # log g(pronoun). A column's labels are the pronoun's word, person and case.
    "pronoun_form": TermGroup(
        FORM_FEATURES,
        PRONOUNS,
        {
            **_by_label("always", ["i we you", "it", "this", "object", "possessor", "reflexive"]),
            **_by_label("always", ["that", "there here", "her"]),
            **_by_label("whole_phrase", ["possessor"]),
        },
    ),
    # log g(noun form)
    "noun_form": TermGroup(
        FORM_FEATURES,
        _OPENING_COLUMNS,
        {
            **_by_label("always", OPENINGS),
            **_by_label("known_piece", ["lower_case", "capital", _ANY_DETERMINER]),
            **_by_label("whole_phrase", ["lower_case", "capital"]),
            **_by_label("sentence_start", ["capital"]),
            **_by_label("log_mass", ["lower_case", "capital", _ANY_DETERMINER]),
            **_by_label("log_form_words", ["lower_case", "capital"]),
        },
    ),
    # The theta of P(entity), in one column without labels. The weight of `log_mass` is alpha - 1.
    "combiner": TermGroup(
        [*ROW_FEATURES, "log_mass"],
        [()],
        _in_all_columns([*_SALIENCE, "new_whole_phrase", "log_mass"]),
    ),
    # The phi of P(entity | noun phrase). The weight of `log_prior` is beta - 1.
    "match": TermGroup(
        [*ROW_FEATURES, *MATCH_FEATURES, "log_prior"],
        _OPENING_COLUMNS,
        {
            **_in_all_columns(
                [*_ENTITY_FEATURES, "new_whole_phrase", *_PLAIN_MATCHES, "log_prior"]
            ),
            **_by_label("new", OPENINGS),
            **_by_label("same_head", ["lower_case", "capital", "indefinite quantified"]),
            **_by_label("same_phrase", ["capital", "indefinite quantified"]),
            CLASH: {"is_another": ()},
        },
    ),
}


class Weights(Section):
    """The contents of a file of fitted weights, with a record of how they were fitted."""

    format_version: int = _FORMAT_VERSION
    fitted: dict[str, Any]  # the language model, the corpus and the options of the fit
    widen_heads: bool  # whether that corpus's one-word mentions were widened to phrases
    weights: dict[str, dict[str, float]]  # by group of TERMS, and then by the term's name

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the fitted weights for predicting referents, from the JSON file at `path`.

        Raise UserError if it is missing, has another format, or does not name exactly the weights
        that this version's `TERMS` defines.
        """
        if not path.is_file():
            raise UserError(f"{path} is not a file. `entitylm fit-referents` writes the weights.")
        values = read_json(path)
        if not isinstance(values, dict):
            values = {}
        check_format(path, values.get("format_version"), _FORMAT_VERSION)
        if values["format_version"] < _FORMAT_VERSION:
            raise UserError(
                f"{path} was fitted to what an earlier release read of a wording, which was only "
                "its first token. `entitylm fit-referents` writes it anew."
            )
        loaded = validate(cls, values, str(path))
        for group, terms in TERMS.items():
            missing_or_unknown = set(terms.names) ^ set(loaded.weights.get(group, ()))
            if missing_or_unknown:
                raise UserError(
                    f"{path} does not have this version's weights: see "
                    f"{min(missing_or_unknown)!r} under {group}. `entitylm fit-referents` writes "
                    "them anew."
                )
        return loaded

    def tensors(self) -> dict[str, Tensor]:
        """Return the weights as one vector per linear score, keyed by its name, such as "pronoun".

        A vector's entries are in the order of `TERMS[name].names`.
        """
        return {
            group: torch.tensor([self.weights[group][name] for name in terms.names])
            for group, terms in TERMS.items()
        }
