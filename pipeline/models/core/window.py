"""A batch of windows: the next T tokens of each of B documents, with their gold decisions."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Window:
    """Tensors are [B, T] unless noted. Only `mask` tells padding, whose entries are 0."""

    inputs: Tensor  # the token before each target
    input_entity: Tensor  # the referent of the entity that the input token belongs to
    targets: Tensor
    referent: Tensor  # of the target
    length: Tensor  # words left in the target's mention, its own included
    continues: Tensor  # whether the target is in a later word of its mention
    mask: Tensor  # False on padding
    starts_document: Tensor  # [B] whether the lane starts a document here
    previous_lane: Tensor | None  # [B] each lane's place in the window before; None if the same
    referents: int  # how many the fullest memory holds by the window's end, NONE and NEW included
    readings: Tensor | None = None  # [B, T, F] a frozen backbone's, of `inputs`
