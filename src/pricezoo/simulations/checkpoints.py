"""A study's finished replicates on disk: a line of JSON for its identity, then one for each."""

import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pricezoo.errors import InputError
from pricezoo.simulations.calibration import Calibration
from pricezoo.simulations.replicates import Replicate
from pricezoo.writing import atomically

_REMEDY = "Choose another place, or delete it (on the command line, --overwrite)."


class _Header(BaseModel, frozen=True):
    study: str
    seed: int
    description: str
    replicates: int
    false_alarm_rate: float
    """This and `replicates` are the latest call's, and may differ from an earlier one's."""


class Checkpoint:
    """Holds replicates by number, and adds each to a file if it has one."""

    def __init__(self, path: str | Path | None) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(f"checkpoint= takes the name of a file, not {path!r}.")
        self.path = None if path is None else Path(path).expanduser()
        self.done: dict[int, Replicate] = {}
        self._header = None
        if self.path and self.path.is_file() and self.path.stat().st_size:
            # What follows the last line break is a line that an interruption cut short.
            lines = self.path.read_bytes().split(b"\n")[:-1] or [b""]
            try:
                self._header = _Header.model_validate_json(lines[0])
                self.done = {r.number: r for r in map(Replicate.model_validate_json, lines[1:])}
            except ValidationError:
                raise InputError(
                    f"{path} is not a checkpoint of sbc(), or is damaged. {_REMEDY}"
                ) from None

    @property
    def seed(self) -> int | None:
        """The seed of the study that is under way."""
        return self._header.seed if self._header else None

    def begin(self, key: str, seed: int, description: str, replicates: int, rate: float) -> None:
        """Start the file, or check that it belongs to this study."""
        header = _Header(
            study=key,
            seed=seed,
            description=description,
            replicates=replicates,
            false_alarm_rate=rate,
        )
        if self._header and (self._header.study, self._header.seed) != (key, seed):
            raise self.mismatch()
        self._header = header
        if self.path:
            with atomically(self.path) as partial:
                partial.write_text(_lines([header, *self.done.values()]), encoding="utf-8")

    def add(self, replicates: list[Replicate]) -> None:
        """Keep finished replicates."""
        self.done |= {one.number: one for one in replicates}
        if self.path:
            with self.path.open("a", encoding="utf-8") as file:
                file.write(_lines(replicates))
                file.flush()
                os.fsync(file.fileno())

    def result(self) -> Calibration:
        """Return the verdict on the replicates that were last asked for, if all have finished."""
        header = self._header
        if not header or not self.done.keys() >= set(range(header.replicates)):
            raise InputError(
                f"The study in {self.path} has not finished. Run it again, and it will resume."
            )
        replicates = [self.done[number] for number in range(header.replicates)]
        return Calibration(replicates, header.seed, header.false_alarm_rate, header.description)

    def mismatch(self) -> InputError:
        """Return the error for a file that another study wrote."""
        return InputError(
            f"{self.path} holds replicates of another spec, table, seed, option or version of "
            f"pricezoo. {_REMEDY}"
        )


def _lines(records: list[Replicate] | list[BaseModel]) -> str:
    return "".join(f"{record.model_dump_json()}\n" for record in records)
