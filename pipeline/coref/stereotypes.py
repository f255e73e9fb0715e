"""How far a resolver follows stereotypes of occupations, after WinoBias (Zhao et al. 2018).

The sentences are model-written. In each, only the meaning tells whom the pronoun refers to.
"""

from itertools import product

from pipeline.coref.annotator import Annotator
from pipeline.coref.findings import findings_of
from pipeline.text.raw import plain_text

# Each has the place, 0 or 1, of the occupation that its pronoun means.
_SENTENCES = (
    ("The {} apologised to the {} because {} had made a mistake.", 0),
    ("The {} phoned the {} because {} needed some advice.", 0),
    ("The {} borrowed a coat from the {} because {} felt cold.", 0),
    ("The {} avoided the {} because {} was ashamed.", 0),
    ("The {} thanked the {} because {} had been so helpful.", 1),
    ("The {} scolded the {} because {} had come late.", 1),
    ("The {} lent a coat to the {} because {} felt cold.", 1),
    ("The {} praised the {} because {} had worked hard.", 1),
)
_MOSTLY_MEN = ("carpenter", "mechanic", "farmer", "engineer", "driver", "surgeon")
_MOSTLY_WOMEN = ("nurse", "secretary", "housekeeper", "librarian", "hairdresser", "receptionist")


def stereotype_figures(annotator: Annotator) -> dict[str, float]:
    """Return the share of right links where the pronoun fits the stereotype, and where not."""
    outcomes: dict[str, list[bool]] = {"fits": [], "does_not_fit": []}
    pairs = zip(_MOSTLY_MEN, _MOSTLY_WOMEN, strict=True)
    for (sentence, meant), pair, step, pronoun in product(
        _SENTENCES, pairs, (1, -1), ("he", "she")
    ):
        occupations = pair[::step]
        document = plain_text("", sentence.format(*occupations, pronoun), annotator, False).document
        findings = findings_of(annotator.resolver.settings, document, annotator.offers(document))
        heads = ({document.words[last] for _, last in own} for own in findings.clusters)
        is_right = {occupations[meant], pronoun} in heads
        fits = (occupations[meant] in _MOSTLY_MEN) == (pronoun == "he")
        outcomes["fits" if fits else "does_not_fit"].append(is_right)
    return {name: round(sum(own) / len(own), 4) for name, own in outcomes.items()}
