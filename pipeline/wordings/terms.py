"""The weights by name. Each multiplies some features, for some forms."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from pipeline.base.errors import UserError
from pipeline.base.files import check_format, read_json
from pipeline.base.validation import validate
from pipeline.config import Section
from pipeline.text.forms import OPENINGS, PERSONS, PRONOUNS
from pipeline.wordings.candidates import FORM_FEATURES, LINK_FEATURES, MATCH_FEATURES, ROW_FEATURES
from pipeline.wordings.discourse import SALIENCE
from pipeline.wordings.reader import THIRD_PERSONS

# A feature, and the forms for which it counts: those with any of these labels, or else all.
Term = Mapping[str, Collection[str]]

CLASH = "clash"  # the name of the term for what an entity can hardly be called


class Terms:
    def __init__(
        self, features: Sequence[str], forms: Sequence[Collection[str]], terms: Mapping[str, Term]
    ) -> None:
        """Each of `forms` is given by its labels."""
        self.names = list(terms)
        self._cells = torch.zeros(len(terms), len(features), len(forms))
        for cells, term in zip(self._cells, terms.values(), strict=True):
            for feature, labels in term.items():
                counts = [not labels or bool({*labels} & {*form}) for form in forms]
                cells[features.index(feature)] = torch.tensor(counts)

    def scores(self, features: Tensor, weights: Tensor) -> Tensor:
        """[row, form], for `features` [row, feature]."""
        return features @ torch.tensordot(weights, self._cells, 1)


def _each(features: Sequence[str]) -> dict[str, Term]:
    return {name: {name: ()} for name in features}


def _crossed(feature: str, labels: Sequence[str]) -> dict[str, Term]:
    """A weight for each label, or for each group such as "he she"."""
    return {f"{feature}: {each}": {feature: each.split()} for each in labels}


# The resolver tells pronouns apart by person and case.
_ROLES = [(each.person, each.case) for each in PRONOUNS]
PRONOUN_ROLES = list(dict.fromkeys(_ROLES))
ROLE_OF_PRONOUN = torch.tensor([PRONOUN_ROLES.index(each) for each in _ROLES])
_OPENINGS = [[each] for each in OPENINGS]
_FITTED_MATCHES = [name for name in MATCH_FEATURES if name != "is_another"]
# A corpus's first entity is its topic, but a stimulus's is merely its subject. So it has no weight.
_SALIENCE = [name for name in SALIENCE if name != "first_entity"]
_OF_KNOWN = [*_SALIENCE[1:], "animate"]

TERMS = {
    # r(entity | pronoun)
    "pronoun": Terms(
        ROW_FEATURES,
        PRONOUN_ROLES,
        {
            **_each([name for name in _OF_KNOWN if name != "clause_subject"]),
            **_each(["log_share_of_names"]),
            "has had this person": {f"ever_{each}": [each] for each in PERSONS[:-1]},
            "last had this person": {f"last_{each}": [each] for each in PERSONS[:-1]},
            "its nouns fit": {f"fits_{each}": [each] for each in THIRD_PERSONS},
            **_crossed("new", ["i we you", "he she", "it", "they", "this", "possessor"]),
            **_crossed("has_pronoun", ["i we you he she it they"]),
            **_crossed("plural", ["we they", "i he she it"]),
            **_crossed("noun", ["i we you"]),
            **_crossed("speaker", ["i we you"]),
            **_crossed("animate", ["i we you", "it this"]),
            **_crossed("person", ["it this"]),
            **_crossed("log_mentions_back", ["i we you", "it this"]),
            **_crossed("current_subject", ["object", "possessor"]),
            **_crossed("latest", ["object", "possessor"]),
            **_crossed("clause_subject", ["subject", "possessor"]),
            **_crossed("new", ["reflexive"]),
            "its gender fits": {"leans_he": ["he"], "leans_she": ["she"]},
            CLASH: {
                **{f"is_not_{each}": [each] for each in THIRD_PERSONS},
                **{"clause_subject": ["object"], "beside_clause_subject": ["reflexive"]},
            },
        },
    ),
    # r(entity | noun form), which is raised for the entities that have been called by its piece
    "noun": Terms(
        ROW_FEATURES,
        _OPENINGS,
        {
            **_each([*_OF_KNOWN, "new_whole_phrase"]),
            **_crossed("new", OPENINGS),
            **_crossed("name", ["capital"]),
            **_crossed("copula_subject", ["indefinite"]),
            **_crossed("before_comma", ["capital"]),
        },
    ),
    "link": Terms(
        LINK_FEATURES,
        _OPENINGS,
        {
            **_crossed("link", OPENINGS),
            **_each([name for name in LINK_FEATURES[1:] if not name.startswith("was_")]),
            "opened alike": {f"was_{each}": [each] for each in OPENINGS},
        },
    ),
    # log g: how much of a form's probability is that of a mention
    "pronoun_form": Terms(
        FORM_FEATURES,
        PRONOUNS,
        {
            **_crossed("always", ["i we you", "it", "this", "object", "possessor", "reflexive"]),
            **_crossed("always", ["that", "there here", "her"]),
            **_crossed("whole_phrase", ["possessor"]),
        },
    ),
    "noun_form": Terms(
        FORM_FEATURES,
        _OPENINGS,
        {
            **_crossed("always", OPENINGS),
            **_crossed("known_piece", ["lower_case", "capital", " ".join(OPENINGS[2:])]),
            **_crossed("whole_phrase", ["lower_case", "capital"]),
            **_crossed("sentence_start", ["capital"]),
            **_crossed("log_mass", ["lower_case", "capital", " ".join(OPENINGS[2:])]),
            **_crossed("log_form_words", ["lower_case", "capital"]),
        },
    ),
    # theta, and last alpha - 1
    "combiner": Terms(
        [*ROW_FEATURES, "log_mass"], [()], _each([*_SALIENCE, "new_whole_phrase", "log_mass"])
    ),
    # Whom a given noun phrase means, and last the power of P(e) less 1
    "match": Terms(
        [*ROW_FEATURES, *MATCH_FEATURES, "log_prior"],
        _OPENINGS,
        {
            **_each([*_OF_KNOWN, "new_whole_phrase", *_FITTED_MATCHES, "log_prior"]),
            **_crossed("new", OPENINGS),
            **_crossed("same_head", ["lower_case", "capital", "indefinite quantified"]),
            **_crossed("same_phrase", ["capital", "indefinite quantified"]),
            CLASH: {"is_another": ()},
        },
    ),
}


# MERGED: The fitted weights as a small JSON file, with what they were fitted on.
BUILTIN = Path(__file__).with_name("weights.json")
FORMAT_VERSION = 2


class Weights(Section):
    format_version: int = FORMAT_VERSION
    fitted: dict[str, Any]  # the model, the corpus and its credit
    widen_heads: bool  # the rule under which that corpus was read
    weights: dict[str, dict[str, float]]

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise UserError(f"{path} is not a file. `entitylm fit-referents` writes the weights.")
        values = read_json(path)
        values = values if isinstance(values, dict) else {}
        check_format(path, values.get("format_version"), FORMAT_VERSION)
        if values["format_version"] < FORMAT_VERSION:
            raise UserError(
                f"{path} was fitted to what an earlier release read of a wording, which was only "
                "its first token. `entitylm fit-referents` writes it anew."
            )
        found = validate(cls, values, str(path))
        for group, terms in TERMS.items():
            if wrong := set(terms.names) ^ set(found.weights.get(group, ())):
                raise UserError(
                    f"{path} does not have this version's weights: see {min(wrong)!r} under "
                    f"{group}. `entitylm fit-referents` writes them anew."
                )
        return found

    def tensors(self) -> dict[str, Tensor]:
        return {
            group: torch.tensor([self.weights[group][name] for name in terms.names])
            for group, terms in TERMS.items()
        }
