"""Map the labels in a format 1 fit to the current ones, which keep their parentheses."""

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

from pricezoo.inference.format1_formulas import get_format1_label
from pricezoo.tables.columns import Level
from pricezoo.tables.formula import Formula, Terms, term_name

type LabelMap = dict[str, str]


@dataclass(frozen=True)
class LabelRenamer:
    """One map for each sum of terms, since a format 1 label is unique only within its own sum."""

    common: LabelMap
    covariates: LabelMap
    by_variable: dict[str, LabelMap]
    """The maps of the group-specific terms, by the name of a dimension or a variable."""

    @classmethod
    def from_formulas(
        cls,
        formula: Formula,
        covariates: Formula | None,
        levels: Mapping[str, list[Level]],
        mixture_factor: str | None,
    ) -> Self:
        """Build the maps from results of `parse_format1`, and the population's `of=`."""
        common: LabelMap = {}
        by_variable: dict[str, LabelMap] = {}
        for varying in formula.varying:
            labels, prefix = _map_labels(varying.terms, levels), varying.name.replace("/", "_")
            by_variable |= {f"{prefix}_{suffix}": labels for suffix in ("term", "other_term", "sd")}
            if mixture_factor in (None, varying.name):
                by_variable["within_sd"] = labels
                common |= labels  # A segmented population gives these terms common coefficients.
        common |= _map_labels(formula.common, levels)
        return cls(
            common, _map_labels(covariates.common, levels) if covariates else {}, by_variable
        )

    def rename_label(self, variable: str, label: str) -> str:
        """Return the current label for an entry of a variable or of a dimension."""
        if variable in ("covariate", "trait", "membership_coef"):
            return self.covariates.get(label, label)
        if variable != "covariate_coef":
            return self.by_variable.get(variable, self.common).get(label, label)
        for separator in re.finditer(", ", label):
            covariate, term = label[: separator.start()], label[separator.end() :]
            if term in self.common:
                return f"{self.covariates.get(covariate, covariate)}, {self.common[term]}"
        return label

    def rename_prior_key(self, key: str) -> str:
        """Return the current form of a key of `priors=`: a term, or `variable[label]`."""
        if key in self.common or not key.endswith("]"):
            return self.rename_label("coef", key)
        variable, _, label = key[:-1].partition("[")
        return f"{variable}[{self.rename_label(variable, label)}]"

    def rename_in_message(self, message: str) -> str:
        """Rename the labels in a message that names parameters as `variable[label, ...]`."""
        labels = dict(ChainMap(self.common, self.covariates, *self.by_variable.values()))
        alternatives = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
        pattern = rf"(?:(?<=\[)|(?<=, ))(?:{alternatives})(?=\]|, )"
        return re.sub(pattern, lambda match: labels.get(match[0], match[0]), message)

    def rename_prior_labels(self, priors: dict[str, Any]) -> None:
        """Rename the labels in the record's resolved `priors`, in place."""
        names = ("coef", "centre", "covariate_coef", "membership_coef")
        vectors = {name: priors.get(name) for name in names}
        vectors["within_sd"] = (priors.get("components") or {}).get("sd")
        for factor, covariance in priors.get("spreads", {}).items():
            vectors[f"{factor.replace('/', '_')}_sd"] = covariance["sd"]
        for variable, vector in vectors.items():
            if isinstance(vector, dict) and "labels" in vector:
                vector["labels"] = [self.rename_label(variable, old) for old in vector["labels"]]


def _map_labels(terms: Terms, levels: Mapping[str, list[Level]]) -> LabelMap:
    """Map the label of each term, and of each column that any coding of it can have."""
    labels = {}
    for term in terms.terms:
        labels[":".join(map(get_format1_label, term))] = term_name(term)
        pairs_by_part = [
            [(f"{part.label}[{level}]",) * 2 for level in levels.get(part.label, ())]
            or [(get_format1_label(part), part.label)]
            for part in term
        ]
        for pairs in product(*pairs_by_part):
            labels[":".join(old for old, _ in pairs)] = ":".join(new for _, new in pairs)
    return labels
