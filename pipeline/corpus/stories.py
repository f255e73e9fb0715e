"""A synthetic corpus in which remembering the characters pays, which serves as a positive control.

Every sentence opens with the name of one of the story's few characters. There are no pronouns,
because a pronoun would overwrite the name in an entity's memory.
"""

import random
from collections.abc import Iterator
from pathlib import Path

from pipeline.corpus.discovery import SourceFile
from pipeline.corpus.sources import StoryRecipe
from pipeline.text.document import SPLITS

# A name is one of these 20 onsets with one of these 10 endings.
_ONSETS = "Al Bran Cor Dun El Fen Gar Hal Is Jor Kel Lor Mar Nor Or Per Quil Ros Sel Tam"
_ENDINGS = "a en ia o wick ette us yn by is"
# One of these follows the name. Each word is written with its Penn Treebank tag.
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
    """Write a CoNLL-2012 file of synthetic stories per split into `folder`, and return them."""
    all_names = [onset + ending for ending in _ENDINGS.split() for onset in _ONSETS.split()]
    names = all_names[: recipe.names]
    for split in SPLITS:
        # Each split has its own generator, so that its stories do not depend on another's size.
        generator = random.Random(f"{recipe.seed}-{split}")
        with (folder / f"{split}.conll").open("w", encoding="utf-8", newline="") as file:
            for number in range(getattr(recipe, split)):
                file.writelines(_story_lines(f"stories/{split}_{number}", names, recipe, generator))
    return [SourceFile(f"{split}.conll", split) for split in SPLITS]


def _story_lines(
    title: str, names: list[str], recipe: StoryRecipe, generator: random.Random
) -> Iterator[str]:
    """Yield the CoNLL-2012 lines of one random story, each with its newline."""
    cast = generator.sample(names, recipe.characters)
    yield f"#begin document ({title}); part 000\n"
    for _ in range(recipe.sentences):
        character = generator.randrange(len(cast))
        sentence = f"{cast[character]}/NNP {generator.choice(_PREDICATES)} ./."
        for position, token in enumerate(sentence.split()):
            word, tag = token.split("/")
            coreference = f"({character})" if position == 0 else "-"
            yield f"{title} 0 {position} {word} {tag} * - - - - * {coreference}\n"
        yield "\n"
    yield "#end document\n"
