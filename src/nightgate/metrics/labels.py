"""A judge's verdicts beside people's labels: the draw, the corrected metric and the agreement. It needs no content."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nightgate.jsontext import digest
from nightgate.metrics import summary
from nightgate.metrics.definitions import Definition, definitions
from nightgate.metrics.evidence import Evidence, Floats
from nightgate.metrics.groups import Labels
from nightgate.metrics.summary import Bounded, Rigour
from nightgate.metrics.values import Bools, Values, read
from nightgate.records.criteria import Criterion
from nightgate.records.labels import Draw, Item, Label, Pair
from nightgate.records.results import Metric
from nightgate.stats import methods
from nightgate.stats.correction import corrected_interval
from nightgate.stats.interval import Interval
from nightgate.stats.means import mean_interval


def draw_cases(evidence: Evidence, criterion: Criterion, size: int) -> tuple[set[str], float]:
    """The ids of about `size` eligible cases, each drawn on its own, and the probability that each had."""
    definition = definitions(evidence.manifest.measurement)[criterion.name]
    eligible = np.flatnonzero(read(evidence, definition).excluded == 0)
    probability = min(size / max(len(eligible), 1), 1.0)
    drawn = eligible[np.random.default_rng().random(len(eligible)) < probability]
    return set(evidence.cases["id"].take(drawn).to_pylist()), probability


@dataclass(frozen=True)
class Correction:
    """Each array has one entry a case. Its label lies between two values, which differ if a replicate has no output."""

    label_low: Floats
    label_high: Floats
    drawn: Bools
    probability: float

    @classmethod
    def of(cls, evidence: Evidence, criterion: Criterion, draw: Draw, labels: Mapping[str, Label]) -> Self | None:
        """None until the draw has a label. A case is valued at the mean label of its replicates."""
        if not criterion.range or not any(key in labels for key in draw.keys):
            return None
        # Both ends, by case and replicate.
        grid = np.tile(criterion.range, (*evidence.errored.shape, 1))
        if criterion.on_execution_error == "fail":
            grid[evidence.errored] = criterion.range[criterion.lower_is_better]
        drawn = np.zeros(len(grid), dtype=bool)
        for item, case in _placed(evidence, draw.items):
            drawn[case] = True
            grid[case, item.replicate - 1] = labels[item.key].value if item.key in labels else np.nan
        applies = (evidence.excluded[criterion.name] == 0)[..., None]
        low, high = (grid.sum(axis=1, where=applies) / applies.sum(axis=1).clip(1)).T
        return cls(low, high, drawn, draw.probability)

    def take(self, cases: Labels | Bools) -> "Correction":
        """Cases were drawn independently, so a slice's share of the draw is a draw from the slice."""
        return Correction(self.label_low[cases], self.label_high[cases], self.drawn[cases], self.probability)

    def summarise(self, definition: Definition, values: Values, rigour: Rigour, scope: str | None = None) -> Metric:
        assert definition.range
        bottom, span = definition.range[0], definition.range[1] - definition.range[0]
        eligible, own = values.eligible(), self.take(values.excluded == 0)
        low, high = ((each - bottom) / span for each in (eligible.low, eligible.high))
        groups = eligible.groups if summary.is_grouped(eligible) else None
        (point, worst), (highest, best) = (
            corrected_interval(
                low, high, (label - bottom) / span, own.drawn, own.probability, rigour.confidence, groups
            )
            for label in (own.label_low, own.label_high)
        )
        # The two estimates are the same, but each is held within its own interval.
        shares = highest if point == worst.upper else point, worst.lower, best.upper
        estimate, lower, upper = (None if each is None else bottom + each * span for each in shares)
        return summary.metric_from(
            definition,
            values,
            Bounded(estimate, Interval(lower, upper), methods.GAFFKE_CORRECTED),
            rigour,
            scope=scope,
            judge_opinion=False,
            n_drawn=int(own.drawn.sum()),
            n_labelled=int((own.drawn & ~np.isnan(own.label_low)).sum()),
        )


def pairs_of(
    evidence: Evidence, criterion: Criterion, items: Iterable[Item], labels: Mapping[str, Label]
) -> Iterator[Pair]:
    """Each labelled output once, beside its verdict."""
    middle = sum(criterion.range or ()) / 2

    def passes(value: float) -> bool:
        return value < middle if criterion.lower_is_better else value > middle

    by_key = {item.key: item for item in items if item.key in labels}
    for item, case in _placed(evidence, by_key.values()):
        if not evidence.excluded[criterion.name][case, item.replicate - 1]:
            judged = float(evidence.judged[criterion.name][case, item.replicate - 1])
            group = digest(evidence.cases["group_id"][case].as_py() or evidence.cases["input_key"][case].as_py())
            yield Pair(item.key, group, passes(labels[item.key].value), None if np.isnan(judged) else passes(judged))


class Agreement(NamedTuple):
    agreed: int
    n: int
    lower: float
    upper: float


def agreement(pairs: Sequence[Pair], confidence: float, label: bool | None = None) -> Agreement:
    """On the pairs with this label, or on all. One without a verdict is bounded, as a missing case is."""
    pairs = [pair for pair in pairs if label in (None, pair.label)]
    low = np.array([pair.verdict == pair.label for pair in pairs], dtype=float)
    high = np.array([pair.verdict in (None, pair.label) for pair in pairs], dtype=float)
    groups = np.unique([pair.group for pair in pairs], return_inverse=True)[1]
    lower, upper = mean_interval(low, high, (0, 1), confidence, groups) if pairs else (0.0, 1.0)
    return Agreement(int(low.sum()), len(pairs), lower or 0.0, upper or 0.0)


def _placed(evidence: Evidence, items: Iterable[Item]) -> Iterator[tuple[Item, int]]:
    row_of = {case_id: row for row, case_id in enumerate(evidence.cases["id"].to_pylist())}
    return ((item, row_of[item.case_id]) for item in items)
