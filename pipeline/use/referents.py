"""The distribution over the next referent, after a prefix that marks its mentions."""

from collections import deque
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from pipeline.errors import UserError
from pipeline.inference.gold import read_windows
from pipeline.inference.model_folder import TrainedModel
from pipeline.tokens.encoding import NEW
from pipeline.use.generation import read_prompt


@torch.inference_mode()
def referent_table(trained: TrainedModel, marked: str) -> pd.DataFrame:
    if not trained.model.has_entities:
        raise UserError(f"{trained.run.name} is a plain language model: it predicts no referents.")
    text, prefix = read_prompt(trained.vocabulary, marked)
    longest = trained.run.model.max_mention_length
    if trained.model.has_lengths and prefix.labels().length.max(initial=0) > longest:
        raise UserError(f"{trained.run.name} knows no mention of more than {longest} words.")
    # After a full stop comes the sentence's end. One more token is the one to be predicted.
    ends = 1 + bool(len(prefix) and not text.breaks_off)
    document = replace(prefix, tokens=np.append(prefix.tokens, [prefix.roles.end] * ends))
    [([piece], _, scores)] = deque(read_windows(trained.model, [document]), maxlen=1)
    assert scores.decisions is not None
    decisions, place = scores.decisions.free, piece.stop - piece.start - 1
    entities = ["new", *dict.fromkeys(mention.label for mention in text.kept)]
    log_probs = decisions.referent[0, place, NEW : NEW + len(entities)]
    return pd.DataFrame(
        {
            "entity": entities,
            "probability": log_probs.double().exp().tolist(),
            "p_mention": decisions.log_yes[0, place].exp().item(),
        }
    )
