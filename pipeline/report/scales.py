"""How a run's loss is given. Figures on different scales never meet in a table or on an axis.

A closed vocabulary pays for all rare words with one `<unk>`, so its perplexity is lower than that
of any model that has to spell them.
"""

from typing import NamedTuple

PROTOCOLS = ("gold", "greedy", "joint", "marginal")


class Scale(NamedTuple):
    noun: str
    names: tuple[str, ...]  # of its figure under each of the `PROTOCOLS`
    decimals: int
    suffix: str  # of its tables' and figures' files

    def name(self, protocol: str) -> str:
        return self.names[PROTOCOLS.index(protocol)]


CLOSED = Scale("perplexity", ("ppl_all", "ppl_greedy", "ppl_joint", "ppl_marginal"), 2, "")
OPEN = Scale(
    "bits per word",
    ("bits_per_word_gold", "bits_per_word_greedy", "bits_per_word_joint", "bits_per_word"),
    3,
    "_pieces",
)
REPEATED_NAMES = "bits_per_repeated_name"  # under `marginal`, in an open vocabulary
PER_TOKEN = "ppl_per_token"  # under `marginal`, over the tokens of a pretrained network
