"""How many draws a large table can afford."""

from pricezoo.inference.prediction import Posterior


def affordable(
    posterior: Posterior, size: int, cells: int = 100_000_000, fewest: int = 400
) -> Posterior:
    """Thin the draws, so that `size` numbers in each come to about `cells`; but keep `fewest`."""
    return posterior.thinned(max(cells // size, fewest))
