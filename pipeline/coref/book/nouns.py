"""What English nouns for people tell: a gender, a relation, or that someone is being addressed."""

from collections.abc import Sequence

_NOUNS_BY_GENDER = {
    "he": """man gentleman boy lad fellow chap father papa dad daddy son brother husband uncle
        nephew grandfather grandson king prince lord master sir monsieur widower policeman
        clergyman footman butler landlord waiter bridegroom boyfriend guy""",
    "she": """woman lady girl lass mother mamma mama mum mom daughter sister wife aunt niece
        grandmother granddaughter queen princess duchess mistress madam madame mademoiselle ma'am
        miss widow maid landlady governess hostess waitress actress bride girlfriend""",
}
GENDER_OF_NOUN = {
    noun: gender for gender, nouns in _NOUNS_BY_GENDER.items() for noun in nouns.split()
}

# A person is taken to have only one of each of these relatives.
_NOUNS_BY_SOLE_RELATION = {
    "father": "father papa dad daddy pa",
    "mother": "mother mamma mama mum mom ma",
    "husband": "husband",
    "wife": "wife",
}
SOLE_RELATION_OF_NOUN = {
    noun: relation for relation, nouns in _NOUNS_BY_SOLE_RELATION.items() for noun in nouns.split()
}
# A person may have several of each of these, but a story most often speaks of the same one.
USUAL_RELATIONS = frozenset(
    "brother sister son daughter uncle aunt master mistress".split()  # noqa: SIM905
)

# These address whoever is spoken to, as in "Thank you, sir."
CALLING_NOUNS = frozenset(
    "sir madam madame ma'am monsieur mademoiselle miss dear darling gentlemen ladies".split()  # noqa: SIM905
)


def is_form_of_address(words: Sequence[str]) -> bool:
    """Return whether `words`, such as "sir" or "my dear boy", could be said to anyone."""
    lower = [word.lower() for word in words]
    return (len(lower) == 1 and lower[0] in CALLING_NOUNS) or lower[:2] == ["my", "dear"]
