"""The models by name, and specs from their plain form."""

import inspect
import tomllib
from pathlib import Path
from types import CodeType
from typing import Any

from pricezoo.errors import InputError, suggestion
from pricezoo.models.bass import Bass
from pricezoo.models.choice import Choice
from pricezoo.models.clusters import Clusters
from pricezoo.models.demand import Demand
from pricezoo.models.maxdiff import MaxDiff
from pricezoo.models.orders import Orders
from pricezoo.models.scale_usage import ScaleUsage
from pricezoo.models.spec import DEFINED, Spec
from pricezoo.models.win_loss import WinLoss
from pricezoo.tables.files import read_text

_KINDS: tuple[type[Spec], ...] = (
    Demand,
    WinLoss,
    Orders,
    Choice,
    MaxDiff,
    ScaleUsage,
    Clusters,
    Bass,
)
MODELS = {kind.model: kind for kind in _KINDS}


def require_sound(spec: Spec) -> None:
    """Refuse a user's own spec if it would be fitted, or loaded again, as another model."""
    if (kind := type(spec)) is not MODELS.get(spec.model, kind):
        raise InputError(
            f"{kind.__name__} has the name {spec.model!r}, which is taken. Set another in the "
            'class, as in `model = "my_model"`.'
        )
    if kind.source_of("graph", "log_likelihood") is not kind.source_of("graph"):
        raise InputError(
            f"{kind.__name__} changes log_likelihood() but not graph(), which is what is fitted. "
            "State the likelihood in both."
        )


def added_code(spec: Spec) -> list[object]:
    """Describe the methods of a user's own classes, so that editing one can be noticed."""

    def described(code: CodeType) -> object:
        constants = [described(c) if isinstance(c, CodeType) else c for c in code.co_consts]
        # A set's order differs between processes.
        steady = [sorted(map(repr, c)) if isinstance(c, frozenset) else c for c in constants]
        return code.co_code, code.co_names, steady

    return [
        described(method.__code__)
        for kind in type(spec).__mro__
        if issubclass(kind, Spec) and not kind.__module__.startswith("pricezoo.")
        for method in vars(kind).values()
        if inspect.isfunction(method)
    ]


def spec_from_dict(plain: dict[str, Any]) -> Spec:
    """Rebuild a spec from `Spec.to_dict`, or from the contents of a spec file.

    Its model is one of pricezoo's, or a subclass that the running program has defined.
    """
    added = {name: kind for name, kind in DEFINED.items() if not inspect.isabstract(kind)}
    options, models = dict(plain), added | MODELS
    if (name := options.pop("model", None)) is None:
        raise InputError(f"A spec needs a `model` key. {suggestion(name, models)}")
    if str(name) not in models:
        raise InputError(
            f"There is no model {name!r}. {suggestion(name, models)} If it is a model of your own, "
            "import its class first."
        )
    return models[name](**options)


def read_toml(path: str | Path) -> dict[str, Any]:
    """Read a TOML file."""
    try:
        return tomllib.loads(read_text(Path(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def read_spec(path: str | Path) -> Spec:
    """Read a TOML spec file."""
    return spec_from_dict(read_toml(path))


def shipped(folder: str) -> Path:
    """Return one of the project's top-level folders: its copy in a wheel, or else the original."""
    package = Path(__file__).parents[1]
    return (
        package / "shipped" / folder
        if (package / "shipped").is_dir()
        else package.parents[1] / folder
    )
