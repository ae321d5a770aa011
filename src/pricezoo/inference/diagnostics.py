"""Whether chains have converged."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats

_FEWEST_DRAWS = 8
_APART, _SETTLED_ESS = 1.1, 30
"""Chains are in different modes past this R-hat, if each has this ESS where it is."""
MODES = "the chains sit in different modes"


def diagnose(labels: list[str], draws: Floats) -> pd.DataFrame:
    """Return rank-normalised R-hat and bulk and tail ESS, for draws by chain, draw and label."""
    from arviz_stats.base import array_stats

    index = pd.Index(labels, name="parameter")
    if draws.shape[1] < _FEWEST_DRAWS:
        return pd.DataFrame(np.nan, index, ["ess_bulk", "ess_tail", "r_hat"])
    by_label = np.ascontiguousarray(np.moveaxis(draws, 2, 0))
    # One chain is compared with itself, in halves.
    compared = (
        by_label
        if len(draws) > 1
        else by_label[..., draws.shape[1] % 2 :].reshape(len(labels), 2, -1)
    )
    with np.errstate(all="ignore"):
        return pd.DataFrame(
            {
                "ess_bulk": bulk_ess(draws),
                "ess_tail": array_stats.ess(by_label, method="tail", prob=(0.05, 0.95)),
                "r_hat": array_stats.rhat(compared),
            },
            index,
        )


def bulk_ess(draws: Floats) -> Floats:
    """Return only the bulk ESS, for draws by chain, draw and label."""
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):
        return array_stats.ess(np.ascontiguousarray(np.moveaxis(draws, 2, 0)), method="bulk")


@dataclass(frozen=True)
class Criteria:
    """What every population-level parameter must reach."""

    r_hat: float = 1.01
    ess: float = 400

    def problems(self, table: pd.DataFrame) -> list[str]:
        """Say in what ways a table from `diagnose` falls short; nothing, if it has converged."""
        if (undefined := table.isna().any(axis=1)).any():
            return [f"there are too few distinct draws of {undefined.idxmax()} to judge it"]
        found = []
        if (worst := table["r_hat"].max()) > self.r_hat:
            name = table["r_hat"].idxmax()
            found.append(f"R-hat is {worst:.3f} for {name}, and should be at most {self.r_hat}")
        if (least := (ess := least_ess(table)).min()) < self.ess:
            found.append(
                f"the effective sample size is {int(least)} for {ess.idxmin()}, and should be at "
                f"least {self.ess:.0f}"
            )
        return found


def least_ess(table: pd.DataFrame) -> pd.Series:
    """Return the lesser of each parameter's bulk and tail ESS."""
    return table[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False)


def separate_modes(table: pd.DataFrame, draws: Floats) -> list[str]:
    """Say so if each chain has settled, but not where the others have."""
    for place in np.argsort(-table["r_hat"].to_numpy())[:3]:
        own = draws[..., place]
        middles = np.median(own, axis=1)
        # R-hat is also high for chains that wander, or differ in spread, around one place.
        apart = table["r_hat"].iloc[place] > _APART and np.ptp(middles) > own.std(axis=1).min() / 2
        if apart and bulk_ess(own.T[None]).min() > _SETTLED_ESS:
            values = ", ".join(f"{value:.3g}" for value in middles)
            return [
                f"{MODES}, which are different segmentations that fit about equally well "
                f"({table.index[place]} is near {values} in them)"
            ]
    return []
