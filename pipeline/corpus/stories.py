"""A synthetic corpus in which remembering the characters pays: the positive control.

Every sentence opens with the name of one of the story's few characters. There are no
pronouns, because a pronoun would overwrite the name in an entity's memory.
"""

import random
from collections.abc import Iterator
from pathlib import Path

from pipeline.corpus.discovery import SourceFile
from pipeline.corpus.sources import StoryRecipe
from pipeline.text.document import SPLITS

_ONSETS = "Al Bran Cor Dun El Fen Gar Hal Is Jor Kel Lor Mar Nor Or Per Quil Ros Sel Tam"
_ENDINGS = "a en ia o wick ette us yn by is"
_PREDICATES = (
    "slept/VBD",
    "laughed/VBD",
    "waited/VBD outside/RB",
    "went/VBD home/RB",
    "opened/VBD the/DT gate/NN",
    "lit/VBD a/DT candle/NN",
    "fed/VBD some/DT geese/NNS",
    "sang/VBD softly/RB",
)


def write_stories(recipe: StoryRecipe, folder: Path) -> list[SourceFile]:
    """Write one CoNLL-2012 file per split."""
    names = [onset + ending for ending in _ENDINGS.split() for onset in _ONSETS.split()][
        : recipe.names
    ]
    for split in SPLITS:
        generator = random.Random(f"{recipe.seed}-{split}")
        with (folder / f"{split}.conll").open("w", encoding="utf-8", newline="") as file:
            for number in range(getattr(recipe, split)):
                file.writelines(_story(f"stories/{split}_{number}", names, recipe, generator))
    return [SourceFile(f"{split}.conll", split) for split in SPLITS]


def _story(
    title: str, names: list[str], recipe: StoryRecipe, generator: random.Random
) -> Iterator[str]:
    cast = generator.sample(names, recipe.characters)
    yield f"#begin document ({title}); part 000\n"
    for _ in range(recipe.sentences):
        character = generator.randrange(len(cast))
        sentence = f"{cast[character]}/NNP {generator.choice(_PREDICATES)} ./."
        for position, token in enumerate(sentence.split()):
            word, tag = token.split("/")
            coreference = "-" if position else f"({character})"
            yield f"{title} 0 {position} {word} {tag} * - - - - * {coreference}\n"
        yield "\n"
    yield "#end document\n"
