"""Fitting the weights by which a pretrained model predicts referents."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import pandas as pd
from pydantic import Field, PositiveInt

from pipeline.api.models import Place, loaded
from pipeline.api.tasks import Split
from pipeline.base.errors import UserError
from pipeline.base.files import write_json
from pipeline.base.validation import validate
from pipeline.config import Section
from pipeline.project import defaults
from pipeline.project.template import params_anywhere
from pipeline.scoring.provenance import KEY, stamped

if TYPE_CHECKING:
    from pipeline.scoring.model import Model


class _Arguments(Section):
    limit: PositiveInt | None
    split: Split | None
    widen_heads: bool
    new_bias: Annotated[float, Field(ge=-10, le=10)]


def fit_referents(
    model: "Model",
    on: Place,
    out: Place,
    *,
    split: Split | None = None,
    limit: int | None = None,
    widen_heads: bool = False,
    new_bias: float = 0.0,
) -> pd.DataFrame:
    """Return a row per weight, fitted to the corpus `on`, and write the weights to `out`.

    That file serves as `referent_weights`. `new_bias` is added to the fitted log odds of a new
    entity, for use on texts in which new entities are rarer or commoner than in the corpus.
    """
    from pipeline.corpus.part import read_part
    from pipeline.scoring.wordings import fitted_weights
    from pipeline.tasks._task import Options

    given = {"split": split, "limit": limit, "widen_heads": widen_heads, "new_bias": new_bias}
    validate(_Arguments, given, "Wrong argument")
    if loaded(model).scorer.untouched_network is None:
        raise UserError(
            f"The weights are for a pretrained model as it is, and {model.name} is none."
        )
    model.require_referents()
    params = params_anywhere()
    rules = defaults.with_arguments(defaults.MENTIONS, widen_heads=widen_heads)
    read = read_part(Path(on), split, params.corpus, rules, "train")
    texts = Options(params, limit).some(list(read.values()))
    found = fitted_weights(model, texts, rules)
    combiner = found.weights["combiner"]
    combiner["new"] = round(combiner["new"] + new_bias, 3)
    rows = [(group, *each) for group, own in found.weights.items() for each in own.items()]
    table = pd.DataFrame(rows, columns=["group", "name", "weight"])
    stamped(table, model, on=on, documents=len(texts), referent_weights=None, **given)
    write_json(Path(out), found.model_dump() | {"fitted": table.attrs[KEY]})
    return table
