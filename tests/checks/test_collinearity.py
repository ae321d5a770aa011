import numpy as np
import pandas as pd
import pytest

import pricezoo as pz


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    a, c, e, y = rng.normal(size=(4, 300))
    kind = np.array(["low", "mid", "top"])[np.digitize(c + rng.normal(size=300), [-0.5, 0.5])]
    copies = rng.integers(1, 5, 300)
    return pd.DataFrame({"a": a, "b": a + e / 2.6, "c": c, "kind": kind, "y": y, "w": copies})


def test_single_columns_and_verdicts(table):
    table["d"] = table["c"] + np.random.default_rng(1).normal(0, 0.1, len(table))
    found = pz.vif(pz.Demand("y ~ a + b + c + d"), table)
    expected = np.diag(np.linalg.inv(table[[*"abcd"]].corr()))
    assert found["vif"].to_numpy() == pytest.approx(expected)
    assert found["verdict"].tolist() == ["notable", "notable", "problem", "problem"]


@pytest.mark.parametrize("right", ["kind", "S(kind)", "0 + kind"])
def test_a_factor_has_one_generalised_factor_in_any_coding(table, right):
    r = pd.get_dummies(table[["a", "c", "kind"]], drop_first=True).corr().to_numpy()
    expected = np.linalg.det(r[:2, :2]) * np.linalg.det(r[2:, 2:]) / np.linalg.det(r)
    found = pz.vif(pz.Demand(f"y ~ {right} + a + c"), table).iloc[0]
    assert [found["gvif"], found["vif"]] == pytest.approx([expected, expected**0.5])


def test_weights_repeat_rows(table):
    repeated = pz.vif(pz.Demand("y ~ a + b"), table.loc[table.index.repeat(table["w"])])
    pd.testing.assert_frame_equal(pz.vif(pz.Demand("y ~ a + b", weights="w"), table), repeated)


def test_a_randomised_conjoint_is_not_inflated_by_its_none_option(coffee_fit):
    assert pz.vif(coffee_fit)["vif"].max() < 1.05


def test_refusals(table):
    with pytest.raises(pz.InputError, match="spec and its table"):
        pz.vif(pz.Demand("y ~ a"))
    with pytest.raises(pz.InputError, match="only an intercept"):
        pz.vif(pz.Demand("y ~ 1"), table)
