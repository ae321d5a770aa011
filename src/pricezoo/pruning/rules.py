"""The rules that pick items by their popularity, or by lot."""

from dataclasses import dataclass
from typing import Self, TypedDict

import numpy as np

from pricezoo.arrays import Flags, Floats
from pricezoo.errors import InputError, listing, suggestion
from pricezoo.options import finite, whole_number

_ROUNDING = 1e-12


class Keep(TypedDict, total=False):
    """The options that name a rule, which `prune` describes."""

    top: int
    above: float
    cumulative: float
    random: int
    proportional: int


_WORDS = {
    "top": "the most popular",
    "above": "those with a share above {:.4g}%",
    "cumulative": "the most popular, up to a share of {:.4g}%",
    "random": "a random sample",
    "proportional": "a sample in proportion to share",
}


@dataclass(frozen=True)
class Rule:
    """One of `Keep`'s options, and its value."""

    name: str
    value: float

    @classmethod
    def of(cls, given: Keep) -> Self:
        """Check the options."""
        for name in given.keys() - _WORDS.keys():
            raise InputError(f"There is no pruning rule {name!r}. {suggestion(name, _WORDS)}")
        if len(given) != 1:
            raise InputError(f"Give exactly one of {listing(f'{name}=' for name in _WORDS)}.")
        [(name, value)] = given.items()
        if name not in ("above", "cumulative"):
            return cls(name, whole_number(name, value, 1))
        if not 0 < (share := finite(name, value)) < 1:
            raise InputError(f"{name}= is a share between 0 and 1, such as 0.8, not {value!r}.")
        return cls(name, share)

    @property
    def by_lot(self) -> bool:
        """Whether every item that sells can be picked."""
        return self.name in ("random", "proportional")

    def __str__(self) -> str:
        return _WORDS[self.name].format(100 * self.value)

    def pick(self, shares: Floats, rng: np.random.Generator) -> Flags:
        """Mark the items to keep. Items that tie at a rule's edge are all kept."""
        count, ranked = min(int(self.value), len(shares)), np.sort(shares)[::-1]
        if self.name == "above":
            return shares > self.value
        if self.name == "cumulative":
            return shares >= ranked[np.argmax(ranked.cumsum() >= self.value - _ROUNDING)]
        if self.name == "top":
            return shares >= ranked[count - 1]
        order = rng.permutation(len(shares))
        if self.name == "random":
            return order < count
        # Evenly spaced points along the shuffled chances pick each item with exactly its own.
        kept = np.zeros(len(shares), bool)
        edges = np.r_[0, chances(shares, count)[order].cumsum()]
        kept[order] = np.diff(np.floor(edges + rng.random())) > 0
        return kept


def chances(shares: Floats, count: int) -> Floats:
    """Return each item's chance of being among `count` drawn in proportion to share, up to 1."""
    certain = np.zeros(len(shares), bool)
    while rest := shares[~certain].sum():
        found = np.where(certain, 1, shares * (count - certain.sum()) / rest)
        if (found <= 1).all():
            return found
        certain = found >= 1
    return certain.astype(float)
