"""Maximum likelihood for the tables of `ordinary_tables.py`. It shares no code with pricezoo."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import optimize, special

type FloatArray = np.typing.NDArray[np.float64]
type Likelihood = Callable[[FloatArray], tuple[float, FloatArray, FloatArray]]
"""From coefficients to the log likelihood, its gradient and the observed information."""

_NODES = np.linspace(-6, 6, 121)
_LOG_NODE_WEIGHTS = special.log_softmax(-(_NODES**2) / 2)
_MAX_ITERATIONS = 40


def estimate_price_effect(model: str, formula: str, table: pd.DataFrame) -> tuple[float, float]:
    """Return the estimate and the standard error of the coefficient of `log(price)`."""
    x, y = _build_matrix(formula, table, has_intercept=model != "Choice"), table["y"].to_numpy()
    if model == "Demand":
        coefficients, [squares], *_ = np.linalg.lstsq(x, np.log(y))
        information = x.T @ x * (len(x) - x.shape[1]) / squares
    elif model == "Orders":
        coefficients, information = _fit_counts(x, y)
    else:
        task = table["task"].to_numpy() if model == "Choice" else None
        likelihood = _build_binary(x, y) if task is None else _build_choice(x, y, task)
        coefficients, _, information = _maximize(likelihood, np.zeros(x.shape[1]))
    return float(coefficients[0]), float(np.sqrt(np.linalg.pinv(information, 1e-13)[0, 0]))


def _build_matrix(formula: str, table: pd.DataFrame, *, has_intercept: bool) -> FloatArray:
    columns = []
    for term in formula.split(" ~ ")[1].split(" + "):
        function, name = term.removesuffix(")").split("(")
        dummies = function == "C" and pd.get_dummies(table[name], drop_first=True)
        columns.append(np.log(table[name]) if function == "log" else dummies)
    return np.column_stack(columns + [np.ones(len(table))] * has_intercept).astype(float)


def _build_binary(x: FloatArray, y: FloatArray) -> Likelihood:
    def evaluate(coefficients: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        probability = special.expit(eta := x @ coefficients)
        information = x.T * (probability * (1 - probability)) @ x
        return special.log_expit((2 * y - 1) * eta).sum(), x.T @ (y - probability), information

    return evaluate


def _build_choice(x: FloatArray, y: FloatArray, task: FloatArray) -> Likelihood:
    order, task_count = np.argsort(task, kind="stable"), len(np.unique(task))
    x, y = x[order], y[order]

    def evaluate(coefficients: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        logs = special.log_softmax((x @ coefficients).reshape(task_count, -1), axis=1).ravel()
        weighted = np.exp(logs)[:, None] * x
        means = weighted.reshape(task_count, -1, x.shape[1]).sum(axis=1)
        return y @ logs, x.T @ (y - np.exp(logs)), x.T @ weighted - means.T @ means

    return evaluate


def _fit_counts(x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Fit a Poisson with a normal row effect, by quadrature, profiling over that effect's sd."""
    start = np.linalg.lstsq(x, np.log(y + 0.5))[0]

    def fit(dispersion: float) -> tuple[FloatArray, float, FloatArray]:
        def evaluate(coefficients: FloatArray) -> tuple[float, FloatArray, FloatArray]:
            means = np.exp(log_means := (x @ coefficients)[:, None] + dispersion * _NODES)
            logs = y[:, None] * log_means - means + _LOG_NODE_WEIGHTS
            weights = special.softmax(logs, axis=1)
            mean = (weights * means).sum(axis=1)
            curvature = mean - (weights * (means - mean[:, None]) ** 2).sum(axis=1)
            return special.logsumexp(logs, axis=1).sum(), x.T @ (y - mean), x.T * curvature @ x

        start[:], value, information = _maximize(evaluate, start)
        return start, value, information

    best = optimize.minimize_scalar(lambda sd: -fit(sd)[1], bounds=(0, 1), options={"xatol": 0.01})
    coefficients, _, information = fit(best.x)
    return coefficients, information


def _maximize(likelihood: Likelihood, start: FloatArray) -> tuple[FloatArray, float, FloatArray]:
    """Run Newton's method with step halving. Separated dummies drift off without harm."""
    point, (value, gradient, information) = start, likelihood(start)
    for _ in range(_MAX_ITERATIONS):
        step = np.linalg.lstsq(information, gradient, 1e-13)[0]
        if gradient @ step < 1e-6:
            break
        while not (trial := likelihood(point + step))[0] >= value - 1e-9:
            step /= 2
        point, (value, gradient, information) = point + step, trial
    return point, value, information
