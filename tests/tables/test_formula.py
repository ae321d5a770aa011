import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from formulae import design_matrices

import pricezoo as pz
from pricezoo.tables.coding import learn_parts
from pricezoo.tables.expressions import evaluate
from pricezoo.tables.formula import parse, term_columns, term_name
from pricezoo.tables.matrix import count_columns, expand


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    labels = {"f": ["b", "c", "a"], "g": ["u", "v"], "k": [10, 2, 1], "shop": list("pqrs")}
    return pd.DataFrame(
        {name: rng.lognormal(size=120) for name in "yxw"}
        | {name: rng.choice(levels, 120) for name, levels in labels.items()}
    )


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "x + f",
        "0 + f + x",
        "f + g - 1",
        "x * f",
        "f * g",
        "x + x:f",
        "x:f",
        "x * f * g",
        "(x + w + g) ** 2",
        "x * w - w",
        "np.log(x) + np.sqrt(w)",
        "I(x / w) + I(x ** 2)",
        "{x * w}",
        "center(x) + scale(w)",
        "C(k) + x",
        "T(f, 'b')",
        "S(f)",
    ],
)
def test_labels_and_values_match_formulae(table, terms):
    expected = design_matrices(f"y ~ {terms}", table).common.as_dataframe()
    design = pz.Demand(f"y ~ {terms}").design(table)
    assert design.terms == list(expected.columns)
    np.testing.assert_allclose(design.rows.x, expected.to_numpy(float), atol=1e-12)


def test_varying_slopes_match_formulae(table):
    formula = "y ~ x + (x | shop)"
    expected = design_matrices(formula, table).group
    rows = pz.Demand(formula).design(table).rows
    member = np.eye(4)[rows.members[0].index]
    for place, name in enumerate(["1|shop", "x|shop"]):
        assert abs(expected[name] - member * rows.z[0][:, [place]]).max() < 1e-12


def test_nested_ids_restart_in_each_parent(table):
    outer, inner = pz.Demand("y ~ x + (1 | shop/g)").design(table).factors
    assert outer.levels == list("pqrs")
    assert inner.levels == [f"{shop}:{g}" for shop in "pqrs" for g in "uv"]


def test_a_slash_gives_one_slope_per_level(table):
    slopes = pz.Demand("y ~ f / x").design(table).rows.x[:, 3:]
    np.testing.assert_allclose(slopes, pd.get_dummies(table["f"]).mul(table["x"], axis=0))


def test_new_rows_are_scaled_as_the_fitted_ones_were(table):
    spec = pz.Demand("y ~ scale(x)")
    rows = spec.rows(pd.DataFrame({"x": [7.0]}), spec.design(table).coding)
    assert rows.x[0, 1] == pytest.approx((7 - table["x"].mean()) / table["x"].std(ddof=0))


def test_brackets_inside_a_call_are_respected(table):
    x = pz.Demand("y ~ I((x + 2) * w) + I(f == 'b')").design(table).rows.x
    np.testing.assert_allclose(x[:, 1], (table["x"] + 2) * table["w"])
    np.testing.assert_array_equal(x[:, 2], table["f"] == "b")


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ (x || shop)", "always correlated"),
        ("y ~ (1 | shop) + (0 + x | shop)", "twice"),
        ("y ~ (1 | log(x))", "plain columns"),
        ("y ~ Unit Price", "backticks"),
        ("y ~ lgo(x)", "Did you mean 'log'"),
        ("y ~ log(x, 2)", "one argument"),
        ("y ~ I(-x ** 2)", "two ways"),
        ("y ~ x +", "Cannot read"),
        ("y ~ C(f, 'z')", "no level 'z'"),
        ("y ~ log(x - 1)", "no finite value"),
        ("y ~ x + (x | 1)", "must name grouping columns"),
        ("y ~ x + (x | 0)", "must name grouping columns"),
        ("y ~ x + (x | shop + 1)", "must name grouping columns"),
        ("y ~ x + (x | shop - shop)", "must name grouping columns"),
        ("y ~ (1 | `shop:g`) + (1 | shop:g)", "both called 'shop:g'"),
        ("y ~ x * (1 | shop)", "on its own"),
        ("y ~ x + x ** 2", r"I\(price\*\*2\)"),
        ("y ~ (x + w) ** 2 ** 3", "one positive integer"),
        ("y ~ (x + w) ** 1.5", "one positive integer"),
        ("y ** 2 ~ x", "left of '~'"),
        ("y * y ~ x", "left of '~'"),
        ("y ~ 1 / x", "inside I"),
        ("y ~ x + 2", "2 is not a term"),
        ("y ~ x + False", "False is not a term"),
        ("y ~ w + -x", "no terms on its left"),
        ("y ~ I(x ** w ** 2)", "two ways"),
        ("y ~ log(x['a'])", "cannot select"),
        ("y ~ I(x + log('a'))", "arithmetic on text"),
        ("y ~ I(f == 'a' == g)", "arithmetic on text"),
        ("y ~ C(f, ref='a', ref='b')", "repeated"),
        ("y ~ C()", r"Write C\(column\)"),
        ("y ~ `x", "never closed"),
        ("y ~ I(x > 1 | w > 1)", "not an arithmetic operator"),
        ("y ~ I(x > 1 & w > 1)", "Multiply the conditions"),
        ("y ~ I(x^2)", r"'\*\*' in place of"),
        ("y ~ I(x / 1e3)", "without an exponent"),
        ("y ~ x + offset(log(w))", "exposure="),
        ("cbind(y, w) ~ x", "weights="),
    ],
)
def test_unusable_formulas_name_the_cause(table, formula, cause):
    with pytest.raises(pz.InputError, match=cause):
        pz.Demand(formula).design(table)


def test_random_formulas_give_a_design_or_a_message(table):
    rng = np.random.default_rng(0)
    atoms = ["x", "w", "f", "1", "0", "(x | shop)", "log(x)", "C(k)", "(f + x)", "'a'", "I(x > 1)"]
    joins = ["+", "+", "+", "-", "*", ":", "/", "|", "**", "~", ")", ","]
    designs = 0
    for _ in range(400):
        tail = [f"{rng.choice(joins)} {rng.choice(atoms)}" for _ in range(rng.integers(4))]
        try:
            design = pz.Demand(f"y ~ {rng.choice(atoms)} {' '.join(tail)}").design(table)
        except pz.InputError:
            continue
        designs += 1
        assert np.linalg.matrix_rank(design.rows.x) == len(design.terms)
    assert designs > 100


def list_terms(terms):
    return ["1"] * terms.intercept + [term_name(term) for term in terms.terms]


@pytest.mark.parametrize(
    ("text", "expected"),
    [  # The terms that R 4.2's `terms` gives, in the order written.
        ("(x + z) * (x + z)", "1 x z x:z"),
        ("(x + z) * (z + x)", "1 x z x:z"),
        ("(x * z - z:x)", "1 x z"),
        ("(x:z - z:x + w)", "1 w"),
        ("(x + z - 1)", "x z"),
        ("(x + z + 0):w", "x:w z:w"),
        ("(1 + x) * z", "1 x z x:z"),
        ("0 + x - (z - 1)", "1 x"),
        ("(x + z) / (w:v)", "1 x z x:z:w:v"),
        ("(x + z) / (w / v)", "1 x z x:z:w x:z:w:v"),
        ("(x + z + w) ** 1000000000", "1 x z w x:z x:w z:w x:z:w"),
        ("(x + log(z + 1)) * (w + v) - log(z + 1.0):v", "1 x log(z+1) w v x:w x:v log(z+1):w"),
    ],
)
def test_terms_match_r_outside_and_inside_a_group_specific_term(text, expected):
    formula = parse(f"y ~ {text} + ({text} | shop)")
    for terms in formula.sums:
        assert [name.replace(" ", "") for name in list_terms(terms)] == expected.split()


def generate_terms(rng, depth):
    """Return random formula text and its terms, computed by the definitions of the operators."""
    if depth == 0:
        name = str(rng.choice(list("abcde")))
        return name, {frozenset(name)}
    (left_text, left), (right_text, right) = (
        generate_terms(rng, rng.integers(depth)) for _ in "lr"
    )
    interactions = {a | b for a in left for b in right}
    results = {
        "+": left | right,
        ":": interactions,
        "*": left | right | interactions,
        "/": left | {term.union(*left) for term in right},
    } | ({"-": left - right} if left - right else {})
    symbol = rng.choice(list(results))
    if len(results[symbol]) > 1 and rng.random() < 0.2:
        squared = {a | b for a in results[symbol] for b in results[symbol]}
        return f"({left_text} {symbol} {right_text}) ** 2", squared
    return f"({left_text} {symbol} {right_text})", results[symbol]


def test_random_terms_follow_the_definitions_of_the_operators():
    rng = np.random.default_rng(0)
    for _ in range(500):
        text, expected = generate_terms(rng, 4)
        terms = parse(text).common.terms
        assert Counter(frozenset(term_columns(term)) for term in terms) == Counter(expected), text


def generate_arithmetic(rng, depth):
    if depth == 0:
        return str(rng.choice(["x", "w", "2"]))
    left, middle, right = (generate_arithmetic(rng, rng.integers(depth)) for _ in range(3))
    templates = [
        "({} + {})",
        "({} - {})",
        "{} - {}",
        "({} * {})",
        "{} * {}",
        "({} / {})",
        "{} / {}",
    ]
    templates += ["(-{})", "(({}) ** 2)", "({} < {})", "({} < {} <= {})", "({} > {} != {})"]
    return rng.choice(templates).format(left, middle, right)


def test_random_arithmetic_and_its_label_evaluate_as_in_python():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": [0.7, 1.9, 3.1, 2.3], "w": [1.3, 0.2, 4.7, 2.9]})
    checked_count = 0
    for _ in range(500):
        text = f"x * {generate_arithmetic(rng, 3)}"
        [part] = parse(f"I({text})").parts
        try:
            expected = [eval(text, row) for row in table.to_dict("records")]
            values = evaluate(part.node, table, {})
        except ZeroDivisionError, pz.InputError:
            continue
        checked_count += 1
        np.testing.assert_allclose(values, expected, err_msg=text)
        assert [eval(part.label[1:], row) for row in table.to_dict("records")] == expected, text
        assert parse(part.label).parts == [part]
    assert checked_count > 400


def test_a_comparison_chain_marks_the_rows_in_its_range(table):
    design = pz.Demand("y ~ I(0.5 < x < 2) + I((0.5 < w) < 0.2)").design(table)
    assert design.terms[1:] == ["I(0.5 < x < 2)", "I((0.5 < w) < 0.2)"]
    np.testing.assert_array_equal(design.rows.x[:, 1], table["x"].between(0.5, 2))
    np.testing.assert_array_equal(design.rows.x[:, 2], table["w"] <= 0.5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I((price-cost)/price)", "I((price - cost) / price)"),
        ("log(a / (b * c))", "log(a / (b * c))"),
        ("I((a * b) + (c))", "I(a * b + c)"),
        ("exp(-(a**2))", "exp(-(a ** 2))"),
        ("{(-a)**2}", "I((-a) ** 2)"),
        ("log(`Unit Price ($)`)", "log(Unit Price ($))"),
    ],
)
def test_labels_keep_the_parentheses_that_matter(text, expected):
    assert [part.label for part in parse(text).parts] == [expected]


def test_calls_that_differ_in_parentheses_have_their_own_moments(table):
    x = pz.Demand("y ~ center((x + 2) * w) + center(x + 2 * w):g").design(table).rows.x
    product = (table["x"] + 2) * table["w"]
    np.testing.assert_allclose(x[:, 1], product - product.mean())
    np.testing.assert_allclose(x[:, 2:].sum(), 0, atol=1e-9)


@pytest.mark.parametrize(
    "terms",
    [
        "`log(x)` + (log(x) | shop)",
        "`C(k)` + x:C(k)",
        "center(`x - w`) + I(center(x - w) ** 2)",
        "f + x:`f[b]`",
    ],
)
def test_a_column_named_like_another_expression_is_refused(table, terms):
    rng = np.random.default_rng(1)
    table = table.assign(**{name: rng.random(120) for name in ["log(x)", "C(k)", "x - w", "f[b]"]})
    with pytest.raises(pz.InputError, match="both called"):
        pz.Demand(f"y ~ {terms}").design(table)
    assert pz.Demand("y ~ `log(x)` + `C(k)` + center(`x - w`) + `f[b]`").design(table).terms


def test_a_prior_named_without_parentheses_suggests_the_label(table):
    priors = {"I(x - w / x)": pz.Prior("Normal", mu=0, sigma=1)}
    spec = pz.Demand("y ~ I((x - w) / x) + I(x - w) + log(x / w)", priors=priors)
    with pytest.raises(pz.InputError, match=re.escape("Did you mean 'I((x - w) / x)'?")):
        spec.resolve_priors(table)


def test_a_level_may_contain_the_other_quote_character(table):
    table["f"] = table["f"].replace("b", "Kellogg's")
    x = pz.Demand("""y ~ I(f == "Kellogg's")""").design(table).rows.x
    np.testing.assert_array_equal(x[:, 1], table["f"] == "Kellogg's")


def join_columns(separator, count):
    return separator.join(f"x{index}" for index in range(count))


OVERSIZED_TERMS = {
    "product": join_columns("*", 24),
    "power": f"({join_columns('+', 40)})**6",
    "interaction": ":".join([f"({join_columns('+', 40)})"] * 6),
    "repeated": "+".join([join_columns("*", 11)] * 1000),
    "subtracted": f"x - {join_columns('*', 24)}",
    "nested": "(" * 5000 + "x" + ")" * 5000,
    "long_call": f"I({join_columns('+', 600)})",
    "long_text": "+".join("x" * 100_000),
    "huge_number": f"I(x * 1{'0' * 400})",
    "varying": f"({join_columns('*', 24)} | g)",
    "groups": f"(1 | {join_columns('*', 11)})",
}


@pytest.mark.parametrize("name", OVERSIZED_TERMS)
def test_an_oversized_formula_is_refused_without_a_table(name):
    terms = OVERSIZED_TERMS[name]
    for build_spec in (
        lambda: pz.Demand(f"y ~ {terms}"),
        lambda: pz.Choice("y ~ x", respondent="id", task="task", covariates=terms),
        lambda: pz.LatentClasses(2, covariates=terms),
        lambda: pz.Clusters(terms),
    ):
        with pytest.raises(pz.InputError, match=r"limit is|too deeply|levels|is above"):
            build_spec()


def test_the_largest_expansions_are_accepted():
    assert len(parse(join_columns("*", 11)).common.terms) == 2**11 - 1
    assert len(parse(f"({join_columns('+', 11)})**11").common.terms) == 2**11 - 1
    assert len(parse(f"({join_columns('+', 70)})**2").common.terms) == 70 + 70 * 69 // 2


def test_too_many_columns_are_refused_before_any_is_built():
    table = pd.DataFrame({"a": np.arange(1900), "b": np.arange(1900) % 3})
    terms = parse("C(a) * C(b)").common
    with pytest.raises(pz.InputError, match=r"'C\(a\):C\(b\)' the formula has 5,700"):
        expand(terms, learn_parts(terms.parts, table), table, lambda *_: pytest.fail("encoded"))


@pytest.mark.parametrize("text", ["f * g * x", "0 + f + g", "x:f + x:g", "0 + f:g", "f / g"])
def test_columns_are_counted_as_they_are_built(table, text):
    terms = parse(text).common
    coding = learn_parts(terms.parts, table)
    assert count_columns(terms, coding) == Counter(expand(terms, coding, table).terms)


CALLS = ["open('{}', 'w')", "log(open('{}', 'w'))", "np.savetxt('{}', x)", "x.to_csv('{}')"]


@pytest.mark.parametrize("call", CALLS)
def test_formula_text_runs_no_code(call, table, stores_fit, tmp_path):
    marker = tmp_path / "marker"
    term = call.format(marker.as_posix())
    spec_file, fit_file = tmp_path / "spec.toml", tmp_path / "fit.nc"
    spec_file.write_text(f'model = "demand"\nformula = "y ~ {term}"')
    record = stores_fit.record.model_copy(
        update={"spec": {"model": "demand", "formula": f"y ~ {term}"}}
    )
    pz.Fit(stores_fit.spec, table, stores_fit.idata, record).save(fit_file)
    for attempt in (
        lambda: pz.Demand(f"y ~ {term}").design(table),
        lambda: pz.Demand(f"{term} ~ x").design(table),
        lambda: pz.Choice("y ~ x", respondent="shop", task="k", covariates=term),
        lambda: pz.read_spec(spec_file),
        lambda: pz.load(fit_file),
    ):
        with pytest.raises(pz.InputError, match="cannot call"):
            attempt()
    assert not marker.exists()
