"""From a spec and a table, or from a saved file, to a fit."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from pricezoo.errors import ApproximationWarning, ConvergenceWarning
from pricezoo.inference import storage
from pricezoo.inference.cluster_fit import ClusterFit
from pricezoo.inference.diagnostics import MODES
from pricezoo.inference.diffusion_fit import DiffusionFit
from pricezoo.inference.fit import UNIT_GROUP, AnyFit
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.runs import Request, Run, monitoring
from pricezoo.inference.samplers import make_sampler, nuts_reason
from pricezoo.inference.storage import Record
from pricezoo.inference.survey_fit import SurveyFit
from pricezoo.inference.variables import joint
from pricezoo.models.bass import Bass
from pricezoo.models.catalogue import require_sound, spec_from_dict
from pricezoo.models.clusters import Clusters
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.populations import DirichletProcess
from pricezoo.models.scale_usage import ScaleUsage
from pricezoo.models.spec import OUTCOME, AnyDesign, Spec, entry_for
from pricezoo.priors.incidental_parameters import describe_exaggeration
from pricezoo.tables import selection
from pricezoo.tables.design import Design
from pricezoo.tables.points import Points

_FITS: dict[type, type[AnyFit]] = {
    FormulaSpec: FormulaFit,
    ScaleUsage: SurveyFit,
    Clusters: ClusterFit,
    Bass: DiffusionFit,
}
_SELDOM = 0.1


def fit(spec: Spec, data: pd.DataFrame, **options: Any) -> AnyFit:
    """Do what `Spec.fit` describes."""
    result = fit_quietly(spec, data, **options)
    _warn_about_fit(result, has_fixed_draws=options["draws"] is not None, stacklevel=4)
    return result


def _warn_about_fit(result: AnyFit, *, has_fixed_draws: bool, stacklevel: int) -> None:
    """Issue a warning if the fit has not converged, and one for each of its cautions."""
    if not result.converged:
        remedy = "Try tighter priors or a simpler model"
        if result.record.problems[0].startswith(MODES):
            remedy = "Try fewer segments, or compare the chains"
        elif has_fixed_draws:
            remedy = "Leave draws= out to run until it does"
        warnings.warn(f"{result.verdict} {remedy}.", ConvergenceWarning, stacklevel=stacklevel)
    for caution in result.record.cautions:
        warnings.warn(caution, ApproximationWarning, stacklevel=stacklevel)


def fit_quietly(
    spec: Spec,
    data: pd.DataFrame,
    *,
    seed: int | None,
    chains: int,
    draws: int | None,
    sampler: str,
    progress: bool | None,
) -> AnyFit:
    """Return the fit, without warning of anything."""
    require_sound(spec)
    kind, request = entry_for(spec, _FITS), Request.of(seed, chains, draws)
    # One BLAS thread leaves the cores to the chains, and keeps results the same on any number.
    with monitoring(progress) as monitor, threadpool_limits(1):
        with monitor.stage("prepare", "Reading the table"):
            table = storage.storable(spec.usable(data))
            spec = spec.adapted(table)
            design = spec.build_design(spec.fitted(table))
            priors = spec.priors_for(design)
        reason = nuts_reason(spec, sampler, design, priors)
        engine = make_sampler(spec, design, priors, reason, monitor)
        run = engine.sample(design.outcome, request, monitor)
    record = Record(
        spec=spec.to_dict(),
        coding=design.coding,
        priors=priors,
        seed=request.seed,
        nuts_reason=reason,
        problems=run.problems,
        rows_dropped=spec.left_out(data),
        timings=monitor.timings,
        cautions=_cautions(spec, table, design, run),
    )
    return kind(spec, table, _tree(spec, design, run), record, design, run.diagnostics)


def _cautions(spec: Spec, table: pd.DataFrame, design: Any, run: Run) -> list[str]:
    """Say what approximations a fit rests on."""
    found = [*filter(None, [selection.caution(table)])]
    if isinstance(design, Design) and (caution := describe_exaggeration(design)):
        found.append(caution)
    if isinstance(process := getattr(spec, "population", None), DirichletProcess):
        units = len(design.outcome if isinstance(design, Points) else design.factors[0].levels)
        weights = joint(run.population, run.units)["component_weight"]
        if (weights.min("component") > 1 / units).mean() > _SELDOM:
            found.append(
                f"The data often fill all {process.most} components, which then cut the Dirichlet "
                "process short. Raise its most=."
            )
    return found


def load(path: str | Path) -> Any:
    """Open a fit that `Fit.save` wrote, and warn as fitting did. Nothing in the file is run."""
    result = read_fit(path)
    _warn_about_fit(result, has_fixed_draws=False, stacklevel=3)
    return result


def read_fit(path: str | Path, full_table: pd.DataFrame | None = None) -> AnyFit:
    """Open a saved fit without warnings. `full_table` is its table with the omitted columns."""
    idata, table, record = storage.read(path)
    spec = spec_from_dict(record.spec)
    result = entry_for(spec, _FITS)(
        spec, table if full_table is None else full_table, idata, record
    )
    result._save_columns, result._save_index = list(table.columns), full_table is None
    return result


def _tree(spec: Spec, design: AnyDesign, run: Run) -> xr.DataTree:
    values = spec.observed_from(design)
    observed = xr.Dataset({OUTCOME: ((spec.observation, "column")[: values.ndim], values)})
    groups = {"posterior": run.population, "observed_data": observed}
    if run.units is not None and run.units.sizes["draw"] < run.population.sizes["draw"]:
        groups[UNIT_GROUP] = run.units
    elif run.units is not None:
        groups["posterior"] = run.population.assign(run.units)
    if run.sample_stats is not None:
        groups["sample_stats"] = run.sample_stats
    return xr.DataTree.from_dict(groups)
