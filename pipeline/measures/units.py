"""How a run's loss is given. Losses in different units never meet in a table or on an axis.

A closed vocabulary pays for all rare words with one `<unk>`, so its perplexity is lower than that
of any model that has to spell them.
"""

from typing import NamedTuple

PROTOCOLS = ("gold", "greedy", "joint", "marginal")


class LossUnit(NamedTuple):
    noun: str
    names: tuple[str, ...]  # of its measure under each of the `PROTOCOLS`
    decimals: int
    suffix: str  # of its tables' and figures' files

    def name(self, protocol: str = "marginal") -> str:
        return self.names[PROTOCOLS.index(protocol)]


PERPLEXITY = LossUnit("perplexity", ("ppl_all", "ppl_greedy", "ppl_joint", "ppl_marginal"), 2, "")
BITS = LossUnit(
    "bits per word",
    ("bits_per_word_gold", "bits_per_word_greedy", "bits_per_word_joint", "bits_per_word"),
    3,
    "_pieces",
)
