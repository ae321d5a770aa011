"""What a calibration study holds fixed."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

import pricezoo
from pricezoo.errors import InputError
from pricezoo.inference.samplers import nuts_reason
from pricezoo.inference.storage import storable
from pricezoo.models.catalogue import added_code, require_sound
from pricezoo.models.segmenting import ROW_ID
from pricezoo.models.spec import AnyDesign, AnyPriors, Spec
from pricezoo.tables.choices import NONE
from pricezoo.tables.design import Design
from pricezoo.tables.doubling import doubled
from pricezoo.tables.selection import OFFSET
from pricezoo.tables.survey import Survey


@dataclass(frozen=True)
class Study:
    """A model on a table, with its priors frozen."""

    spec: Spec
    table: pd.DataFrame
    design: AnyDesign
    priors: AnyPriors
    nuts_reason: str | None
    posterior: bool
    """Whether truths come from the posterior given the table's own outcome."""
    key: str
    """A digest of all this and of the code: studies with one key give the same results."""

    @classmethod
    def of(cls, spec: Spec, data: pd.DataFrame, sampler: str, *, posterior: bool) -> Self:
        """Check the table, and resolve the priors."""
        if not isinstance(spec, Spec):
            raise InputError(f"sbc() needs a spec and a table, not {type(spec).__name__}.")
        require_sound(spec)
        spec = spec.adapted(table := spec.usable(data))
        names = [*spec.columns, *(name for name in (ROW_ID, NONE, OFFSET) if name in table)]
        table = storable(spec.fitted(table)[list(dict.fromkeys(names))])
        design = spec.build_design(table)
        if isinstance(design, Design) and (design.row_weights != 1).any():
            raise InputError("Weighted rows cannot be simulated. Calibrate without weights=.")
        doubles = isinstance(design, Survey) or (isinstance(design, Design) and not design.classes)
        if posterior and not doubles:
            raise InputError("posterior=True does not cover Bass, Clusters or LatentClasses.")
        priors = spec.priors_for(design)
        reason = nuts_reason(spec, sampler, design, priors)
        described = spec.to_dict(), design.coding, priors.model_dump(), reason, posterior
        digest = hashlib.sha256(repr((described, added_code(spec))).encode())
        digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
        for path in sorted(Path(pricezoo.__file__).parent.rglob("*.py")):
            digest.update(path.read_bytes())
        return cls(spec, table, design, priors, reason, posterior, digest.hexdigest())

    @property
    def fitted(self) -> AnyDesign:
        """What each replicate fits: in a posterior study, the real and the simulated rows."""
        design = self.design
        return doubled(design) if self.posterior and isinstance(design, Design | Survey) else design
