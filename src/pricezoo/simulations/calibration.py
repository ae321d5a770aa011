"""The result of a calibration study, and its verdict."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pricezoo.errors import counted
from pricezoo.notebooks import as_html
from pricezoo.simulations import uniformity
from pricezoo.simulations.quantities import LOG_LIKELIHOOD
from pricezoo.simulations.replicates import DRAWS, Replicate

FALSE_ALARM_RATE = 0.01
TOLERATED_UNCONVERGED = 0.02
_LARGEST_MEASURED_BIAS = 2
_SCORES = ndtri((np.arange(DRAWS + 1) + 0.5) / (DRAWS + 1))
"""Each rank as a standard normal value."""


@dataclass(frozen=True)
class Calibration:
    """The result of `sbc`. Print it for the verdict, or pass it to `report`."""

    replicates: list[Replicate]
    seed: int
    false_alarm_rate: float = FALSE_ALARM_RATE
    """A correct sampler fails the rank tests, all quantities together, at most this often."""
    description: str = ""

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """How many of 99 draws lie below the truth, by replicate and quantity."""
        found = {one.number: one.ranks for one in self.replicates if one.error is None}
        return pd.DataFrame.from_dict(found, orient="index").rename_axis("replicate")

    @property
    def errors(self) -> list[str]:
        """What each replicate that raised said, in order."""
        return [one.error for one in self.replicates if one.error is not None]

    @property
    def unconverged(self) -> int:
        """How many replicates did not converge. Their ranks are kept."""
        return sum(one.problem is not None for one in self.replicates)

    @property
    def rejected(self) -> int:
        """How many simulated outcomes were rejected, and drawn again."""
        return sum(one.rejected for one in self.replicates)

    @property
    def troubles(self) -> pd.DataFrame:
        """The replicates that raised or did not converge, each with its cause."""
        rows = [
            (one.number, "raised" if one.error else "did not converge", one.error or one.problem)
            for one in self.replicates
            if one.error or one.problem
        ]
        return pd.DataFrame(rows, columns=["replicate", "trouble", "cause"]).set_index("replicate")

    @property
    def rate_per_quantity(self) -> float:
        """The p-value at or below which a quantity fails."""
        return self.false_alarm_rate / max(self.ranks.shape[1], 1)

    @cached_property
    def table(self) -> pd.DataFrame:
        """For each quantity: the test of its ranks, its intervals' coverage, and its contraction.

        `bias` is in posterior sds, and `width` is the posterior's over the right one. `contraction`
        is the share of the truths' variance that a typical fit removes.
        """
        ranks, done = self.ranks, [one for one in self.replicates if one.error is None]
        scores = pd.DataFrame(_SCORES[ranks.to_numpy(int)], columns=ranks.columns)
        truths = pd.DataFrame([one.truths for one in done], columns=ranks.columns)
        widths = pd.DataFrame([one.widths for one in done], columns=ranks.columns)
        p_values = [uniformity.uniformity_p_value(ranks[n].to_numpy(), DRAWS + 1) for n in ranks]
        table = pd.DataFrame(
            {
                "bias": -scores.mean(),
                "width": _SCORES.std() / scores.std(),
                "coverage_50": ((ranks >= 25) & (ranks < 75)).mean(),
                "coverage_90": ((ranks >= 5) & (ranks < 95)).mean(),
                "contraction": 1
                - (widths.median() / (truths.quantile(0.75) - truths.quantile(0.25))) ** 2,
                "p_value": pd.Series(p_values, ranks.columns, float),
            }
        )
        table["passed"] = table["p_value"] > self.rate_per_quantity
        table["fault"] = ["" if row.passed else _fault(row) for _, row in table.iterrows()]
        return table.rename_axis("quantity")

    @cached_property
    def detectable(self) -> dict[str, float]:
        """The `bias`, in posterior sds, and `narrowing` of a quantity that fail 80% of studies."""
        sizes = uniformity.detectable(len(self.ranks), DRAWS + 1, self.rate_per_quantity)
        return dict(zip(("bias", "narrowing"), sizes, strict=True))

    @property
    def passed(self) -> bool:
        """Whether all ranks look uniform, no replicate raised, and all but 2% converged."""
        return not self.problems

    @property
    def problems(self) -> list[str]:
        """A sentence on each way in which the study failed."""
        found, failed = [], self.table[~self.table["passed"]].sort_values("p_value")
        if self.errors:
            found.append(
                f"{counted(len(self.errors), 'replicate')} raised, first {self.errors[0]}."
            )
        if self.unconverged > TOLERATED_UNCONVERGED * len(self.replicates):
            found.append(f"More than {TOLERATED_UNCONVERGED:.0%} of the fits did not converge.")
        found += [_sentence(str(name), row) for name, row in failed.head(3).iterrows()]
        if len(failed) > 3:
            found.append(f"{len(failed) - 3:,} more of the quantities failed.")
        return found

    @property
    def evidence(self) -> list[str]:
        """Sentences on what was run, and on what it could have found."""
        found = [
            f"{len(self.replicates):,} replicates, of which {len(self.errors):,} raised and "
            f"{self.unconverged:,} did not converge; {counted(self.rejected, 'simulation')} "
            f"rejected; {len(self.table)} quantities; seed {self.seed}.",
            f"A correct sampler fails at most {100 * self.false_alarm_rate:.2g}% of such studies.",
        ]
        if len(self.ranks) >= 20:
            found.append(
                f"A bias of {self.detectable['bias']:.2f} posterior sds, or a posterior "
                f"{self.detectable['narrowing']:.0%} too narrow, would fail "
                f"{uniformity.POWER:.0%} of them."
            )
        return found

    def __repr__(self) -> str:
        verdict = "SBC passed." if self.passed else "SBC FAILED."
        return " ".join([verdict, *self.problems, *self.evidence])

    def _repr_html_(self) -> str:
        verdict = "SBC passed" if self.passed else "SBC FAILED"
        return as_html(verdict, self.problems + self.evidence, self.table)


def _fault(row: pd.Series) -> str:
    """Name the larger departure, measured in its own standard errors."""
    if (
        abs(row["bias"]) * row["width"] > 2**0.5 * abs(np.log(row["width"]))
        or row["width"] == np.inf
    ):
        return "biased high" if row["bias"] > 0 else "biased low"
    return "too narrow" if row["width"] < 1 else "too wide"


def _sentence(name: str, row: pd.Series) -> str:
    if not row["fault"].startswith("biased"):
        return (
            f"The posterior of {name} is {row['fault']}: its 90% intervals hold the truth in "
            f"{row['coverage_90']:.0%} of replicates, and its 50% intervals in "
            f"{row['coverage_50']:.0%}."
        )
    meaning = ""
    if name == LOG_LIKELIHOOD:
        meaning = f": the fits follow the data too {'closely' if row['bias'] > 0 else 'little'}"
    # A truth beyond every draw has the same rank, however far beyond it lies.
    by = "about" if abs(row["bias"]) < _LARGEST_MEASURED_BIAS else "at least"
    return (
        f"The posterior of {name} is {row['fault']}, by {by} {abs(row['bias']):.1f} of its "
        f"sds{meaning}."
    )
