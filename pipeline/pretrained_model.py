"""A Hugging Face model as its user sees it. Importing this loads transformers."""

from pipeline.inference.pretrained import Pretrained
from pipeline.model import ThreeMethods


class PretrainedModel(Pretrained, ThreeMethods):
    """`name`, `revision`, `context` and `stride` say what was loaded."""
