"""A batch of windows: the next T tokens of each of B documents, with their gold decisions."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Window:
    """The tokens and labels of one window. Tensors are [B, T] unless noted.

    Padding has the value 0, which is also a real value, so only `mask` tells them apart.
    """

    inputs: Tensor  # the token before each target
    input_entity: Tensor  # the number of the input token's entity, or NONE; never NEW
    targets: Tensor  # the tokens to predict
    referent: Tensor  # what the target refers to; NEW at an entity's very first token
    length: Tensor  # words left in the target's mention, its own included
    continues: Tensor  # whether the target is in a later word of its mention
    mask: Tensor  # False on padding
    starts_document: Tensor  # [B] whether the lane starts a document here
    previous_lane: Tensor | None  # [B] each lane's place in the window before; None if the same
    referents: int  # how many the fullest memory holds by the window's end, NONE and NEW included
    frozen_states: Tensor | None = (
        None  # [B, T, F] a pretrained backbone's frozen states of `inputs`
    )
