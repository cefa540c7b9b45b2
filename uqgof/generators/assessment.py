"""What was found of one generator, and its row in the table."""

from typing import Any, NamedTuple

import pandas as pd

from uqgof.generators.copying import Copying
from uqgof.generators.distance import Distance
from uqgof.two_sample.comparison import NOTEWORTHY, SampleComparison

REJECTED = 0.05  # a p-value
MOST_COLUMNS = 5
LEAST_BLAME = 0.5  # of the worst column's, for another to be named


class Assessment(NamedTuple):
    distance: Distance
    copying: Copying
    comparison: SampleComparison  # with the data as its `train`, and the generated events as its `data`

    @property
    def differences(self) -> pd.DataFrame:
        """Those that chance does not explain, worst first. If only their sum stands out, the worst one."""
        ranking = self.comparison.ranking
        n_clear = int((ranking.significance >= NOTEWORTHY).sum())
        return ranking.head(max(n_clear, int(self.comparison.pvalue <= REJECTED)))

    @property
    def worst_columns(self) -> tuple[str, ...]:
        """By the sum of Z² over the differences in which each takes part, so a faulty column precedes its partners."""
        blame: dict[str, float] = {}
        for columns, z in self.differences[["columns", "local_significance"]].to_numpy():
            blame |= {name: blame.get(name, 0) + z**2 for name in columns}
        worst = sorted(blame, key=blame.__getitem__, reverse=True)[:MOST_COLUMNS]
        return tuple(name for name in worst if blame[name] >= LEAST_BLAME * blame[worst[0]])

    @property
    def worst_difference(self) -> str:
        if self.differences.empty:
            return ""
        worst = self.differences.iloc[0]
        doubt = "" if worst.significance >= NOTEWORTHY else ", which alone could be chance"
        return f"{', '.join(worst['columns'])}: {worst.description}{doubt}"

    def row(self) -> dict[str, Any]:
        comparison, worth = self.comparison, self.distance.worth
        return {
            "pvalue": comparison.pvalue,
            "pvalue_is_upper_limit": comparison.is_upper_limit,
            "worth": float(worth.events),
            "worth_is_lower_bound": worth.is_lower_bound,
            "distance": self.distance.value,
            "distance_error": self.distance.error,
            "worst_columns": self.worst_columns,
            "difference": self.worst_difference,
            "is_copy": self.copying.share > 0,
            "copied_share": self.copying.share,
            "n_events": len(comparison.data),
        }
