"""Draw from a PyMC model one seed at a time, without compiling it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pricezoo.arrays import Floats


def forward(
    model: Any, names: list[str], given: Sequence[str] = ()
) -> Callable[..., dict[str, Floats]]:
    """Return a function from a seed, and the values of the `given` variables, to those named."""
    from pymc import pytensorf
    from pytensor import config
    from pytensor.compile.mode import Mode

    with config.change_flags(cxx=""):  # Compiling would take longer than every draw together.
        function = pytensorf.compile(
            [model[name] for name in given],
            [model[name] for name in names],
            mode=Mode(linker="py", optimizer="fast_compile"),
            on_unused_input="ignore",
            allow_input_downcast=True,
        )
    # PyTensor can freeze a constant but not a view of it, which NumPy then fails to broadcast.
    for variable in function.maker.fgraph.variables:
        base = getattr(getattr(variable, "data", None), "base", None)
        if isinstance(base, np.ndarray) and not base.flags.writeable:
            variable.data.setflags(write=False)
    streams = [own for own in function.get_shared() if "Generator" in type(own).__name__]

    def draw(seed: int, *values: Floats) -> dict[str, Floats]:
        pytensorf.reseed_rngs(streams, seed)
        with np.errstate(over="ignore", invalid="ignore"):
            return dict(zip(names, map(np.array, function(*values)), strict=True))

    return draw
