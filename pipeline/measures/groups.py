"""Groups of scored tokens, such as pronouns or entities that return after a long absence.

A group is a mask of the rows. `words` is always the corpus's table of the scored words, with the
columns `document`, `word` and `tag`. Unlike the rows, it has no entries for sentence ends.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from pipeline.measures.named import has_labels
from pipeline.measures.ratios import TokenRows, in_mention, starts_mention
from pipeline.text.forms import form_of
from pipeline.tokens.encoding import NEW

_NAME_TAGS = frozenset(("PROPN", "NNP", "NNPS"))  # in Universal Dependencies and the Penn Treebank
_PRONOUN_TAGS = frozenset(("PRON", "PRP", "PRP$", "WP", "WP$"))
# The bounds of the groups by distance, in tokens: in the default report, and for long texts
_DISTANCES = (0, 10, 30, 100)
_ABSENCES = (0, 16, 64, 256, 1024, 4096)
BEYOND_SPAN = "beyond the span of"


def at_tokens(per_word: pd.Series, rows: TokenRows, at_ends: object = "") -> np.ndarray:
    """Return the values in `per_word`, one per word, as an array with an entry per scored token.

    The scored tokens in `rows` are the words and an end-of-sentence token after each sentence.
    Those extra tokens get the value `at_ends`.
    """
    values = np.full(len(rows["is_end"]), at_ends, dtype=object)
    values[~rows["is_end"]] = per_word.to_numpy()
    return values


def repeated_names(words: pd.DataFrame, rows: TokenRows) -> np.ndarray:
    """Return a mask of the proper nouns that occurred earlier in their document, spelled alike."""
    is_repeated = words["tag"].isin(_NAME_TAGS) & words.duplicated(["document", "word"])
    return at_tokens(is_repeated, rows).astype(bool)


def token_groups(
    words: pd.DataFrame, genres: Mapping[int, str], rows: TokenRows
) -> dict[tuple[str, str], np.ndarray]:
    """Return a mask of the tokens in each group that has any, keyed as in ("form", "pronoun").

    Tokens of mentions are grouped by the mention's form, by whether it is its entity's first, and
    by the distance to the entity's last mention. A genre's mask covers all its tokens.
    """
    groups: dict[tuple[str, str], np.ndarray] = {}
    # `form_of` knows English words, so a corpus without familiar tags gets no groups by form.
    if words["tag"].isin(_PRONOUN_TAGS | _NAME_TAGS).any():
        forms = _mention_forms(words, rows)
        groups |= {("form", form): forms == form for form in ("pronoun", "name", "other")}
    distance = _mention_distances(rows)
    groups["mention", "first"] = in_mention(rows) & (distance == 0)
    groups["mention", "later"] = distance > 0
    for label, mask in _ranges(distance, _DISTANCES).items():
        groups["distance", f"{label} tokens"] = mask
    genre_of_row = pd.Series(rows["document"]).map(genres).to_numpy()
    groups |= {("genre", genre): genre_of_row == genre for genre in sorted(set(genres.values()))}
    return {key: mask for key, mask in groups.items() if mask.any()}


def absences(words: pd.DataFrame, rows: TokenRows, spans: Iterable[int]) -> dict[str, np.ndarray]:
    """Return masks of the tokens that mention an entity again, by the gap to its last mention.

    The keys are ranges of that gap in tokens, such as "17 to 64". In text without labels, a name
    stands for an entity. A name is a capitalised word, other than "I", that the texts never write
    in lower case. `spans` are the distances up to which models can copy earlier words. Each gets a
    further mask of all longer gaps, which overlaps the others.
    """
    if has_labels(rows):
        distance = _mention_distances(rows)
    else:
        word = words["word"]
        is_name = word.str.istitle() & (word.str.len() > 1) & ~word.str.lower().isin(word)
        name_numbers = pd.Series(np.where(is_name, word.factorize()[0] + 1, 0))
        distance = distances({**rows, "entity": at_tokens(name_numbers, rows, 0).astype(int)})
    groups = _ranges(distance, _ABSENCES)
    groups |= {f"{BEYOND_SPAN} {span}": distance > span for span in sorted(spans)}
    return {label: mask for label, mask in groups.items() if mask.any()}


def distances(rows: TokenRows) -> np.ndarray:
    """Return for each token of a mention how far back its entity's previous token is, in tokens.

    The distance is 0 outside mentions, and at an entity's very first token.
    """
    distance = np.zeros(len(rows["token"]), dtype=int)
    latest_index: dict[tuple[int, int], int] = {}
    for index in np.flatnonzero(rows["entity"]).tolist():
        entity = rows["document"][index], rows["entity"][index]
        distance[index] = index - latest_index.get(entity, index)
        latest_index[entity] = index
    return distance


def baseline_choices(rows: TokenRows) -> dict[str, np.ndarray]:
    """Return the entity that each of three naive rules would predict at every token, by rule.

    The rules are "always new", "most recent" and "most frequent". Outside mentions, and before a
    document's first entity, all of them choose NEW, the code for an entity not yet mentioned.
    """
    recent_choice, frequent_choice = np.full((2, len(rows["token"])), NEW)
    document, latest, most_frequent = None, NEW, NEW
    mentions: Counter[int] = Counter()
    for index in np.flatnonzero(in_mention(rows)):
        if rows["document"][index] != document:
            document, latest, most_frequent, mentions = rows["document"][index], NEW, NEW, Counter()
        recent_choice[index], frequent_choice[index] = latest, most_frequent
        latest = rows["entity"][index]
        if rows["offset"][index] == 0:
            mentions[latest] += 1
        if mentions[latest] >= mentions[most_frequent]:  # A tie goes to the more recent entity.
            most_frequent = latest
    return {
        "always new": np.full_like(recent_choice, NEW),
        "most recent": recent_choice,
        "most frequent": frequent_choice,
    }


def _mention_forms(words: pd.DataFrame, rows: TokenRows) -> np.ndarray:
    """Return for each token its mention's form, "pronoun", "name" or "other", or "" outside any."""
    spellings, tags = at_tokens(words["word"], rows), at_tokens(words["tag"], rows)
    forms = np.full(len(tags), "", dtype=object)
    for first in np.flatnonzero(starts_mention(rows)):
        span = slice(first, first + rows["length"][first])
        form = form_of(list(spellings[span]), list(tags[span]))
        forms[span] = form if form in ("pronoun", "name") else "other"
    return forms


def _mention_distances(rows: TokenRows) -> np.ndarray:
    """Return for each token how many tokens its entity was absent before this mention began.

    The distance is 0 outside mentions, and in an entity's first mention.
    """
    mention_start = np.arange(len(rows["token"])) - rows["offset"]
    return np.where(in_mention(rows), distances(rows)[mention_start], 0)


def _ranges(distance: np.ndarray, bounds: Sequence[int]) -> dict[str, np.ndarray]:
    """Return a mask per range between `bounds`, labelled as in "11 to 30" and "over 100"."""
    masks = {
        f"{low + 1} to {high}": (distance > low) & (distance <= high)
        for low, high in pairwise(bounds)
    }
    return masks | {f"over {bounds[-1]}": distance > bounds[-1]}
