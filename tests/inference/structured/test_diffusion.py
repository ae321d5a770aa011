"""The Bass engine's target is the PyMC model's density."""

import numpy as np
import pytest
from pytensor.compile.mode import Mode

import pricezoo as pz
from pricezoo.inference.structured.diffusion_chains import DiffusionChains
from pricezoo.inference.structured.kernels import diffusion
from pricezoo.inference.structured.kernels.compiling import entry

TABLE = pz.examples.launches()
MARKET = {f"market_size[{TABLE['product'].iloc[-1]}]": pz.Prior("Gamma", alpha=9, beta=1e-4)}
CASES = {
    "one": (TABLE[TABLE["product"] == TABLE["product"].iloc[0]], {}),
    "several": (TABLE, {"priors": MARKET | {"speed_sd": pz.Prior("HalfNormal", sigma=0.5)}}),
    "amounts": (TABLE.assign(units=TABLE["units"] / 7 + 0.1), {}),
}


@entry
def densities(model, chain, product, k):
    own = diffusion.product_density(0.0, (model, chain, product, chain.own[0]))
    return own, diffusion.common_density(chain.common[k], (model, chain, k))


@pytest.mark.parametrize("name", CASES)
def test_each_step_targets_the_pymc_density(name):
    table, options = CASES[name]
    spec = pz.Bass("units", time="quarter", product="product", **options)
    design, model = spec.design(table), spec.build(table)
    engine = DiffusionChains(design, spec.priors_for(design), 1, 0)
    logp, rng = model.compile_logp(mode=Mode("py", None)), np.random.default_rng(0)
    [chain], by_sales = engine.chains, engine.model.by_sales

    def pymc():
        single = len(chain.own) == 1
        common = np.r_[chain.own[0, :2], chain.common[2]] if single else chain.common
        logs = dict(zip(diffusion.COMMON, common, strict=False))
        logs |= {"product_speed": chain.own[:, 0], "product_ratio": chain.own[:, 1]}
        logs |= {"sold": chain.own[by_sales, 2], "market_size_raw": chain.own[~by_sales, 2]}
        return logp({own.name: logs[own.name.removesuffix("_log__")] for own in model.value_vars})

    def gap(values, product, k, part):
        gaps = []
        for _ in range(3):
            values += rng.normal(0, 0.2, values.shape)
            gaps.append(densities(engine.model, chain, product, k)[part] - pymc())
        return np.ptp(gaps)

    for product, own in enumerate(chain.own):
        assert gap(own, product, 2, 0) < 1e-6
    for k in range(2 * (len(chain.own) == 1), len(chain.common)):
        assert gap(chain.common[k : k + 1], 0, k, 1) < 1e-6


def test_a_prior_that_the_engine_lacks_is_named():
    spec = pz.Bass("units", time="quarter", product="product")
    spec = spec.changed(priors={"ratio": pz.Prior("Weibull", alpha=2, beta=9)})
    design = spec.design(TABLE)
    assert "Weibull" in DiffusionChains.obstacle(design, spec.priors_for(design))
