"""Write files so that an interruption leaves the old one whole."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pricezoo.errors import InputError

_WINDOWS_DEVICE_NAME = re.compile(r"con|prn|aux|nul|(?:com|lpt)[0-9¹²³]")


@contextmanager
def atomically(destination: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `destination` once the block has finished.

    An `OSError` from writing it, as on a full disk, gets `destination` as its `filename`.
    """
    path = Path(destination).expanduser().resolve()
    if path.is_dir():
        raise InputError(f"{destination} is a folder. Give the name of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        if path.exists():
            partial.chmod(path.stat().st_mode)
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename = str(destination)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_file(destination: str | Path, content: bytes) -> None:
    """Write `content` to `destination` atomically."""
    with atomically(destination) as partial:
        partial.write_bytes(content)


def file_names(names: Iterable[str]) -> list[str]:
    """Give each name a file name that no other has, on any system."""
    found: list[str] = []
    for name in names:
        plain = re.sub(r"\W+", "-", name.lower()).strip("-")[:50] or "table"
        while plain in found or _WINDOWS_DEVICE_NAME.fullmatch(plain):
            plain += "_"
        found.append(plain)
    return found
