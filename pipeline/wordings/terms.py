"""The weights by name. Each multiplies some features, for some forms."""

from collections.abc import Collection, Mapping, Sequence

import torch
from torch import Tensor

from pipeline.text.forms import OPENINGS, PERSONS, PRONOUNS
from pipeline.wordings.candidates import FORM_FEATURES, LINK_FEATURES, ROW_FEATURES
from pipeline.wordings.discourse import SALIENCE
from pipeline.wordings.reader import THIRD_PERSONS

# A feature, and the forms for which it counts: those with any of these labels, or else all.
Term = Mapping[str, Collection[str]]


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


# The resolver tells pronouns apart by person and case. A reflexive is resolved like a possessor.
_ROLES = [(each.person, each.case.replace("reflexive", "possessor")) for each in PRONOUNS]
PRONOUN_ROLES = list(dict.fromkeys(_ROLES))
ROLE_OF_PRONOUN = torch.tensor([PRONOUN_ROLES.index(each) for each in _ROLES])
_OPENINGS = [[each] for each in OPENINGS]
_OF_KNOWN = [*SALIENCE[1:], "animate"]

TERMS = {
    # r(entity | pronoun)
    "pronoun": Terms(
        ROW_FEATURES,
        PRONOUN_ROLES,
        {
            **_each([*_OF_KNOWN, "log_share_of_names"]),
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
        },
    ),
    # theta, and last alpha - 1
    "combiner": Terms(
        [*ROW_FEATURES, "log_mass"], [()], _each([*SALIENCE, "new_whole_phrase", "log_mass"])
    ),
}
