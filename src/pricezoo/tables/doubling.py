"""A design with every observation made twice."""

from dataclasses import replace

import numpy as np

from pricezoo.tables.coding import Coding
from pricezoo.tables.columns import Membership
from pricezoo.tables.design import Design
from pricezoo.tables.series import Series
from pricezoo.tables.survey import Survey


def doubled(design: Design | Survey) -> Design | Survey:
    """Repeat the rows in the same groups, as new tasks or series; or add new respondents."""
    outcome = np.tile(design.outcome, 2)
    if isinstance(design, Survey):
        coding = Coding(groups={"respondent": [*range(2 * len(design.respondents))]})
        answered = np.tile(design.answered, (2, 1))
        return replace(design, coding=coding, answered=answered, outcome=outcome)
    rows, series, count = design.rows, design.series, len(design.outcome)
    rows = replace(
        rows,
        x=np.tile(rows.x, (2, 1)),
        z=tuple(np.tile(z, (2, 1)) for z in rows.z),
        members=tuple(Membership(np.tile(members.index, 2)) for members in rows.members),
        noise=rows.noise and Membership(np.tile(rows.noise.index, 2)),
        offset=None if rows.offset is None else np.tile(rows.offset, 2),
        task=None if rows.task is None else np.r_[rows.task, rows.task + rows.task.max() + 1],
    )
    if series:
        previous, order = (np.r_[own, own + count] for own in (series.previous, series.order))
        series = Series(previous, np.tile(series.gap, 2), order)
    return replace(design, rows=rows, outcome=outcome, series=series, weights=None)
