"""The engine's target is the PyMC model's density: differences agree between random points."""

from dataclasses import dataclass

import numpy as np
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile.mode import Mode
from scipy import stats

import pricezoo as pz
from pricezoo.inference.structured.chains import Chains
from pricezoo.inference.structured.kernels import density, joint_step, sweep
from pricezoo.inference.structured.kernels.compiling import entry
from pricezoo.inference.structured.kernels.families import count, floored, noise, normal, protocol
from pricezoo.inference.structured.kernels.layers import begin_sweep
from pricezoo.inference.structured.kernels.shelves import Shelver, take
from pricezoo.priors import Prior, resolve

UNCOMPILED = Mode(linker="py", optimizer=None)
PANEL = pz.examples.weekly_panel(stores=5, customers=4, weeks=6)
PANEL = PANEL.assign(sold=PANEL["orders"] > 2, size=PANEL["store"] ** 0.5, weight=PANEL["days"] / 5)
LEVELED_PANEL = PANEL.assign(price=PANEL["price"] * (1 + PANEL["store"] % 3))
COFFEE = pz.examples.coffee_conjoint(respondents=20, tasks=5).query(
    "(chosen == 1 or alternative != task) and task <= 1 + respondent % 5"
)
SLOPES = "log(price) * size + days + (log(price) | store)"
NESTED = "log(price) + log(price):size + (log(price) + days | store) + (1 | store:customer)"
CHOICE = {"respondent": "respondent", "task": "task", "none": {"brand": "none"}}
OVERRIDES = {
    "days": Prior("Normal", mu=1, sigma=0.3),
    "store_sd[Intercept]": Prior("HalfStudentT", nu=3, sigma=2),
    "store_sd[log(price)]": Prior("Gamma", alpha=2, beta=3),
    "store_sd[days]": Prior("LogNormal", mu=-1, sigma=0.5),
    "store:customer_sd": Prior("InverseGamma", alpha=3, beta=1),
    "store_corr": Prior("LKJ", eta=0.8),
}
SHAPED = {
    "Intercept": Prior("Cauchy", alpha=2, beta=0.7),
    "log(price)": Prior("TruncatedNormal", mu=-1, sigma=0.5, upper=3),
    "size": Prior("StudentT", nu=4, mu=0.5, sigma=0.2),
    "days": Prior("Laplace", mu=0.1, b=0.3),
    "log(price):size": Prior("Uniform", lower=-3, upper=4),
}
MODELS = {
    "demand": (pz.Demand(f"log(units) ~ {SLOPES}", noise_by="store", weights="weight"), PANEL),
    "demand bayesm": (pz.Demand(f"log(units) ~ {SLOPES}", priors="bayesm"), PANEL),
    "demand panel": (
        pz.Demand(f"log(units) ~ days + {NESTED}", time="week", priors=OVERRIDES),
        PANEL,
    ),
    "demand weeks": (
        pz.Demand(
            "log(units) ~ log(price) + (1 | store:customer) + (log(price) | week)", time="week"
        ),
        PANEL,
    ),
    "shaped priors": (pz.Demand(f"log(units) ~ {SLOPES}", priors=SHAPED), PANEL),
    "censored by store": (
        pz.Demand(
            f"log(units) ~ {SLOPES}", censored_below=PANEL["units"].median(), noise_by="store"
        ),
        PANEL,
    ),
    "truncated": (pz.Demand(f"log(units) ~ {SLOPES}", truncated_below=PANEL["units"].min()), PANEL),
    "censored": (
        pz.Demand(
            f"log(units) ~ {NESTED}", censored_below=PANEL["units"].median(), weights="weight"
        ),
        PANEL,
    ),
    "win_loss": (pz.WinLoss(f"sold ~ {NESTED} + (1 | week)", weights="weight"), PANEL),
    "price levels": (pz.Demand(f"log(units) ~ {SLOPES}", price="price"), LEVELED_PANEL),
    "crossed price levels": (
        pz.WinLoss(f"sold ~ {NESTED} + (log(price) | week)", price="price"),
        LEVELED_PANEL[3:],
    ),
    "many dummies": (pz.WinLoss("sold ~ log(price) + C(store) * C(week) + (1 | customer)"), PANEL),
    "orders": (pz.Orders(f"orders ~ {SLOPES}", exposure="days"), PANEL),
    "negative binomial": (
        pz.Orders(
            f"orders ~ {SLOPES}", dispersion="negative_binomial", weights="weight", priors="bayesm"
        ),
        PANEL,
    ),
    "choice": (
        pz.Choice("chosen ~ brand + organic + price", covariates="age", fixed="organic", **CHOICE),
        COFFEE,
    ),
    "choice bayesm": (
        pz.Choice("chosen ~ brand + price", covariates="age", priors="bayesm", **CHOICE),
        COFFEE,
    ),
}


@entry
def joint_density(like, layers, place, coef, position, forces, rng):
    layer = take(layers, place, like)
    family, model, chain, tuning = layer.family, layer.model, layer.chain, layer.tuning
    sweep._catch_up(layer, layers, coef, False, rng)
    if family.quadratic:
        begin_sweep(family, chain, tuning, (0.0, 0.0))
    density.standardise(model, chain)
    point = (chain.beta, position, forces[2])
    return joint_step.log_density(family, model, chain, tuning, point, forces[:2], (0.0, 0.0, True))


@entry
def stretched_position(root, cushion):
    return joint_step.stretched(root, cushion)


@entry
def rho_density(family, coef, odds):
    products = normal.residual_products(family, coef)
    return noise.rho_density(odds, (family.cells, products, family.nuisance))


@entry
def dispersion_density(family, coef, dispersion, rng):
    protocol.draw_nuisance(family, coef, rng)  # Sets the means.
    return count.dispersion_density(dispersion, family)


@entry
def sigma_density(family, coef, level):
    floored.set_means(family, coef)
    return floored.sigma_density(family.nuisance[level], (family, level))


@entry
def density_at(family, dispersion):
    return count.dispersion_density(dispersion, family)


@dataclass
class Point:
    """A random point, as PyMC's free variables and in the engine's terms."""

    values: dict
    coef: np.ndarray
    roots: list
    effects: list
    nuisance: np.ndarray


class Pair:
    """One model in both forms."""

    def __init__(self, name):
        self.spec, table = MODELS[name]
        self.design = self.spec.design(table)
        self.priors = resolve(self.spec.priors, self.design)
        self.model = remove_value_transforms(self.spec.graph(self.design, self.priors))
        for variable, value in self.model.rvs_to_values.items():
            value.name = variable.name
        self.logp = self.model.compile_logp(mode=UNCOMPILED)
        outputs = self.model.replace_rvs_by_values(self.model.deterministics)
        self._derive = self.model.compile_fn(
            outputs, inputs=self.model.value_vars, mode=UNCOMPILED, on_unused_input="ignore"
        )
        free = self.model.free_RVs
        self.shaped = {v.name: np.zeros(v.shape.eval(mode=UNCOMPILED)) for v in free}
        self.chains = Chains(self.design, self.priors, 1, 0)
        self.target = self.chains.target
        self.runner = self.chains.runners[0]

    def random_values(self, rng):
        values = {}
        for name, start in self.shaped.items():
            if name.endswith(("corr_raw", "precision_raw")):
                matrix = stats.wishart.rvs(len(start) + 4, np.eye(len(start)) / 5, random_state=rng)
                lower = np.linalg.cholesky(matrix)
                unit_rows = lower / np.linalg.norm(lower, axis=1, keepdims=True)
                values[name] = unit_rows if name.endswith("corr_raw") else matrix
            elif name.startswith("coef") or name.endswith(("coef_raw", "effect_raw", "row_raw")):
                values[name] = rng.normal(0, 0.4, start.shape)
            else:
                values[name] = rng.uniform(0.2, 0.8, start.shape)
        return values

    def point(self, values):
        names = [variable.name for variable in self.model.deterministics]
        known = values | dict(zip(names, self._derive(values), strict=True))
        common = np.r_[known["coef"], known.get("price_level_coef", [])]
        coef, roots, effects = common, [], []
        for factor, stratum in zip(self.design.factors, self.target.strata, strict=False):
            sd, corr = known[factor.variable("sd")], known[factor.variable("corr")]
            effect = known[factor.variable("coef")] - factor.population_part(common)
            if factor.name in self.design.rows.z_centers:
                effect[:, 0] += (effect * self.design.rows.z_centers[factor.name]).sum(axis=1)
            if self.design.covariates:
                slopes = known["covariate_coef"] @ factor.loading
                coef, effect = (
                    np.r_[coef, slopes.ravel()],
                    effect - self.design.rows.covariates @ slopes,
                )
            inverse = np.linalg.inv(stratum.frame @ stratum.hierarchy.basis)
            roots.append(np.linalg.cholesky(inverse @ (corr * np.outer(sd, sd)) @ inverse.T))
            effects.append(effect @ np.linalg.inv(stratum.frame).T)
        nuisance = np.zeros(0)
        if "sigma" in known:
            nuisance = np.r_[known["sigma"], known.get("sigma_typical", 1), known.get("rho", 0)]
        elif "alpha" in known:
            nuisance = np.r_[known["dispersion"]]
        elif "row_raw" in known:
            sd, y, rows = known["dispersion"], self.design.outcome, self.design.rows
            eta = rows.x @ coef + rows.offset
            own = (effects[0] @ self.target.strata[0].frame.T)[rows.members[0].index]
            eta += (rows.z[0] * own).sum(axis=1)
            precision = 1 + y * sd**2
            centre = sd * y * (np.log(np.maximum(y, 1)) - eta) / precision
            nuisance = np.r_[sd, (known["row_raw"] - centre) * np.sqrt(precision)]
        return Point(values, coef, roots, effects, nuisance)

    def engine(self, point, place, position=None, *, integrate=False):
        """Return the joint step's log density in one layer, and its gradients."""
        for stratum, chain, root, effect in zip(
            self.target.strata, self.runner.chains, point.roots, point.effects, strict=True
        ):
            chain.root[:] = root
            chain.now.effect.values[:] = stratum.layout.rack_units(effect, float).values
        self.runner.families[0].nuisance[:] = point.nuisance
        layers = [
            layer._replace(family=layer.family._replace(quadratic=integrate))
            for layer in self.chains._layers(0, self.chains.room(0, 0), opening=False)
        ]
        position = point.roots[place] if position is None else position
        forces = np.zeros(len(point.coef)), np.zeros_like(position), np.zeros_like(position)
        shelf = Shelver(layers[0])(layers)
        own = point.coef, position.T.copy(), forces, self.runner.rng
        value = joint_density(layers[0], shelf, place, *own)
        return value, forces[0], forces[1].T, forces[2]

    def redraw(self, values, place, rng):
        """Change the coefficients and one layer, and nothing else."""
        prefixes = ["coef", "covariate_coef", self.design.factors[place].variable(""), "row_raw"]
        fresh = self.random_values(rng)
        return {
            name: fresh[name] if name.startswith(tuple(prefixes)) else old
            for name, old in values.items()
        }

    def pymc(self, point, place):
        """Return PyMC's log density, carried from its variables to a full square root."""
        root = point.roots[place]
        size, log_det = len(root), np.log(np.diag(root)).sum()
        if self.target.strata[place].hierarchy.conjugate:
            to_covariance = -2 * (size + 1) * log_det
        else:
            sd = np.linalg.norm(root, axis=1)
            to_correlation = -np.arange(size)[::-1] @ np.log(np.diag(root) / sd)
            to_covariance = to_correlation - size * np.log(sd).sum()
        return self.logp(point.values) + to_covariance + log_det


@pytest.fixture(scope="module")
def pairs():
    cache = {}
    return lambda name: cache.get(name) or cache.setdefault(name, Pair(name))


@pytest.mark.parametrize("name", MODELS)
def test_each_layer_targets_the_pymc_density(pairs, name):
    pair, rng = pairs(name), np.random.default_rng(1)
    for place, stratum in enumerate(pair.target.strata):
        if name == "demand weeks" and len(stratum.family.pairs.spot):
            continue  # Its density is a random one. test_sampler.py holds it to a closed form.
        start = pair.random_values(rng)
        points = [pair.point(pair.redraw(start, place, rng)) for _ in range(4)]
        theirs = np.array([pair.pymc(point, place) for point in points])
        ours = np.array([pair.engine(point, place)[0] for point in points])
        assert np.ptp(theirs) > 1
        single = pair.design.family in ("binary", "choice")
        assert np.ptp(ours - theirs) < (2e-6 if single else 1e-10) * np.abs(theirs).max()


@pytest.mark.parametrize(
    ("name", "integrate"),
    [
        ("demand bayesm", True),
        ("demand panel", True),
        ("demand panel", False),
        ("negative binomial", False),
        ("orders", False),
        ("truncated", False),
        ("censored", False),
        ("censored by store", False),
        ("shaped priors", True),
        ("demand weeks", True),
    ],
)
def test_joint_gradients_match_finite_differences(pairs, name, integrate):
    pair, rng = pairs(name), np.random.default_rng(2)
    point = pair.point(pair.random_values(rng))
    position, cushion = rng.normal(0, 0.5, point.roots[0].shape), pair.runner.tunings[0].cushion
    cushion[:] = 0.3
    _, beta_force, force, _ = pair.engine(point, 0, position, integrate=integrate)
    turn, push = rng.normal(size=position.shape), rng.normal(size=len(point.coef))
    centre, ends = point.coef, []
    for step in (1e-6, -1e-6):
        point.coef = centre + step * pair.target.strata[0].hierarchy.to_user @ push
        ends.append(pair.engine(point, 0, position + step * turn, integrate=integrate)[0])
    cushion[:] = 0
    slope = beta_force @ push + (force * turn).sum()
    assert (ends[0] - ends[1]) / 2e-6 == pytest.approx(slope, rel=1e-5)


def test_the_stretch_near_zero_carries_its_jacobian(pairs):
    pair, rng = pairs("demand panel"), np.random.default_rng(3)
    point, cushion = pair.point(pair.random_values(rng)), pair.runner.tunings[0].cushion
    position = rng.normal(0, 0.5, (3, 3))
    cushion[:] = [0.2, 0.5, 0.9]
    stretched, *_, root = pair.engine(point, 0, position)
    steps = 1e-7 * np.eye(9).reshape(9, 3, 3)
    jacobian = [(pair.engine(point, 0, position + step)[3] - root).ravel() / 1e-7 for step in steps]
    np.testing.assert_allclose(stretched_position(root, cushion), position)
    cushion[:] = 0
    plain = pair.engine(point, 0, root)[0]
    assert stretched - plain == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-4)


def test_integrating_the_effects_out_gives_the_normal_marginal(pairs):
    pair, rng = pairs("demand bayesm"), np.random.default_rng(4)
    design, start, gaps = pair.design, pair.random_values(rng), []
    [z], [members] = design.rows.z, design.rows.members
    for _ in range(3):
        point = pair.point(pair.redraw(start, 0, rng))
        effect = z @ design.factors[0].basis @ point.roots[0]
        residual = design.outcome - design.rows.x @ point.coef
        covariance = effect @ effect.T * np.equal.outer(members.index, members.index)
        covariance += point.nuisance[0] ** 2 * np.eye(len(z))
        marginal = stats.multivariate_normal(cov=covariance).logpdf(residual)
        point.effects[0] *= 0  # Then what is not the prior is the likelihood without effects.
        prior = pair.engine(point, 0)[0] + (residual**2).sum() / (2 * point.nuisance[0] ** 2)
        gaps.append(pair.engine(point, 0, integrate=True)[0] - prior - marginal)
    assert np.ptp(gaps) < 1e-7


@pytest.mark.parametrize("name", ["demand panel", "demand weeks"])
def test_rho_targets_the_pymc_density(pairs, name):
    pair = pairs(name)
    values, gaps = pair.random_values(np.random.default_rng(5)), []
    for rho in (-0.7, 0.1, 0.9):
        point = pair.point(values | {"rho": np.array(rho)})
        pair.engine(point, 1)
        odds = (1 + rho) / (1 - rho)
        ours = rho_density(pair.runner.families[1], pair.runner.chains[1].now.coef, odds)
        gaps.append(ours - pair.logp(point.values) - 2 * np.log(1 - rho))
    assert np.ptp(gaps) < 1e-7


def test_a_levels_sigma_under_a_floor_targets_the_pymc_density(pairs):
    pair, rng = pairs("censored by store"), np.random.default_rng(8)
    values, gaps = pair.random_values(rng), []
    for sigma in (0.2, 0.7, 3.0):
        values["variance_raw"][3] = sigma**2
        pair.engine(pair.point(values), 0)
        ours = sigma_density(pair.runner.families[0], pair.runner.chains[0].now.coef, 3)
        gaps.append(ours - pair.logp(values) - np.log(sigma))
    assert np.ptp(gaps) < 1e-7


def test_dispersion_targets_the_pymc_density(pairs):
    pair, rng = pairs("negative binomial"), np.random.default_rng(6)
    values, gaps = pair.random_values(rng), []
    for alpha in (0.3, 4.0, 200.0):
        point = pair.point(values | {"alpha": np.array(alpha)})
        pair.engine(point, 0)
        family, coef = pair.runner.families[0], pair.runner.chains[0].now.coef
        ours = dispersion_density(family, coef, alpha**-0.5, rng)
        gaps.append(ours - pair.logp(point.values) - 1.5 * np.log(alpha))
    assert np.ptp(gaps) < 1e-7


def test_the_row_effects_sd_targets_the_pymc_density(pairs):
    pair, rng = pairs("orders"), np.random.default_rng(7)
    values, gaps = pair.random_values(rng), []
    for sd in (0.01, 0.4, 2.0):
        point = pair.point(values | {"dispersion": np.array(sd)})
        pair.engine(point, 0)
        family, coef = pair.runner.families[0], pair.runner.chains[0].now.coef
        dispersion_density(family, coef, sd, rng)  # This moves the residuals, so put them back.
        pair.engine(point, 0)
        jacobian = -np.log1p(pair.design.outcome * sd**2).sum() / 2
        gaps.append(density_at(family, sd) - pair.logp(point.values) - jacobian)
    assert np.ptp(gaps) < 1e-7
