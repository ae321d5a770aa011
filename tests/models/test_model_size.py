import numpy as np
import pandas as pd
import pytest

import pricezoo as pz
from pricezoo.models.model_size import MAX_CORRELATED_COUNT, validate_model_size
from pricezoo.tables.coding import learn_parts

TASK_COLUMNS = {"respondent": "id", "task": "task"}
LEVEL_COUNT = 1900


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    row = np.arange(6 * LEVEL_COUNT)
    return pd.DataFrame(
        {name: rng.lognormal(sigma=0.1, size=len(row)) for name in ("y", "x", "w", "x:w")}
        | {"id": row // 6, "task": row // 3, "chosen": (row % 3 == 0).astype(int), "g": row % 7}
        | {"a": row % LEVEL_COUNT, "zip": row // 6, "b": row % MAX_CORRELATED_COUNT}
    )


def validate_spec(spec, table):
    coding = learn_parts(spec.parsed.parts, table)
    if isinstance(spec, pz.Choice):
        coding = spec.table.learn_coding(table)
    validate_model_size(spec, coding)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (pz.Demand("y ~ x + (C(a) | g)"), "1,900 coefficients that vary by 'g'"),
        (pz.Orders("b ~ x + (0 + x:C(a) | g)"), "1,900 of them from 'x:C"),
        (pz.WinLoss("chosen ~ x + (x + C(b) | g)"), "201 coefficients"),
        (pz.Demand("y ~ x + (C(a) | g)", population=pz.Mixture(2)), "limit is 200"),
        (pz.Demand("y ~ C(a)", population=pz.LatentClasses(2)), "2 classes times 1,900"),
        (pz.Choice("chosen ~ x + C(a)", **TASK_COLUMNS), "1,899 of them .* fixed="),
        (pz.MaxDiff("chosen ~ C(a)", **TASK_COLUMNS), "1,899 coefficients"),
        (pz.Choice("chosen ~ x + w", covariates="C(zip)", **TASK_COLUMNS), "times 1,899"),
        (pz.Demand("y ~ `x:w` + (x:w | g)"), "both called 'x:w'"),
    ],
    ids=str,
)
def test_an_oversized_or_ambiguous_model_is_refused(table, spec, message):
    if isinstance(spec, pz.MaxDiff):
        table = table.assign(chosen=table.index % 3 - 1)
    with pytest.raises(pz.InputError, match=message):
        spec.resolve_priors(table)


@pytest.mark.parametrize(
    "spec",
    [
        pz.Demand("y ~ C(a) + (C(b) | g)"),
        pz.Demand("y ~ x + (C(a) | g)", population=pz.Pooled()),
        pz.Demand("y ~ x + C(b)", population=pz.LatentClasses(2)),
        pz.Choice("chosen ~ x + C(a)", fixed="C(a)", **TASK_COLUMNS),
        pz.Choice("chosen ~ x + C(a)", population=pz.Pooled(), **TASK_COLUMNS),
    ],
    ids=str,
)
def test_the_covariance_limit_applies_only_to_correlated_coefficients(table, spec):
    validate_spec(spec, table)


def test_too_many_columns_to_cluster_are_refused():
    spec = pz.Clusters("a * b * c * d * e * f * g * h")
    with pytest.raises(pz.InputError, match="255 columns to cluster"):
        spec.resolve_priors(pd.DataFrame(1.0, range(300), list("abcdefgh")))


def test_a_constraint_with_too_many_interactions_is_refused(table):
    rng = np.random.default_rng(0)
    partners = {f"z{index}": rng.normal(size=600) for index in range(14)}
    formula = f"chosen ~ x * ({' + '.join(partners)})"
    spec = pz.Choice(formula, constraints={"x": "negative"}, **TASK_COLUMNS)
    with pytest.raises(pz.InputError, match="6,103,515,625 combinations"):
        spec.resolve_priors(table[:600].assign(**partners))
