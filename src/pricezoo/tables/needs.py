"""What a file reader is told about the columns that it will find."""

from dataclasses import dataclass, replace
from typing import Protocol


class Needs(Protocol):
    """A spec is one."""

    @property
    def columns(self) -> list[str]:
        """The columns that must be there."""

    @property
    def label_columns(self) -> list[str]:
        """Those among them that hold labels."""

    @property
    def number_columns(self) -> list[str]:
        """Those that hold numbers, even where a file has a label for each."""


@dataclass(frozen=True)
class Needed:
    """`Needs`, as plain lists."""

    columns: list[str]
    label_columns: list[str]
    number_columns: list[str]
    unused_columns: tuple[str, ...] = ()
    """Those among `columns` that may hold spreadsheet errors, because they may not be used."""

    @classmethod
    def of(cls, needs: Needs | None, *more: object, labels: tuple[str, ...] = ()) -> Needed:
        """Add columns, and label columns, to some needs. Of `more`, only the names count."""
        known, names = needs or cls([], [], []), [own for own in more if isinstance(own, str)]
        columns = [*known.columns, *names, *labels]
        unused = known.unused_columns if isinstance(known, Needed) else ()
        return cls(columns, [*known.label_columns, *labels], known.number_columns, unused)

    def add_label_columns(self, names: list[str]) -> Needed:
        """Return a copy in which `names`, except those that must hold numbers, hold labels."""
        added = [name for name in names if name not in self.number_columns]
        return replace(self, label_columns=[*self.label_columns, *added])

    def count_in(self, cells: list[str]) -> int:
        """Count the needed columns that some cells name."""
        return len({*map(_folded, self.columns)} & {*map(_folded, cells)})

    def matched(self, names: list[str]) -> list[str]:
        """Respell the headers that differ from a needed column only in letter case or spacing."""
        absent = {_folded(name): name for name in self.columns if name not in names}
        return [own if own in self.columns else absent.get(_folded(own), own) for own in names]


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())
