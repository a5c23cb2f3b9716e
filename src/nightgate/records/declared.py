"""Metrics that a project declares under `metrics:`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from nightgate.settings import Name, Number, Settings

Source = Literal["latency_ms", "first_token_ms", "input_tokens", "output_tokens", "cost_usd"]


class Quantile(Settings):
    """A quantile of what each call took or cost."""

    id: Name
    type: Literal["quantile"]
    source: Source
    quantile: Annotated[Number, Field(gt=0, lt=1)]


class Mean(Settings):
    """The mean of what each call took or cost."""

    id: Name
    type: Literal["mean"]
    source: Source
    range: tuple[float, float] | None = None
    """Where values can lie. Without it the mean has no interval."""

    @model_validator(mode="after")
    def _range_rises(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range is [lowest, highest]")
        return self


class EveryCriterion(Settings):
    """The rate of cases that pass all of these criteria."""

    id: Name
    type: Literal["every_criterion"]
    criteria: Annotated[list[Name], Field(min_length=1)]


class EveryReplicate(Settings):
    """The rate of cases that pass a criterion on all of their replicates."""

    id: Name
    type: Literal["every_replicate"]
    criterion: Name


class Ranking(Settings):
    """How well a predictive_ranking evaluator's scores order the cases."""

    id: Name
    type: Literal["ranking"]
    criterion: Name
    statistic: Literal["roc_auc", "average_precision"]


Declared = Annotated[Quantile | Mean | EveryCriterion | EveryReplicate | Ranking, Field(discriminator="type")]
