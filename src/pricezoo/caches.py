"""Keep PyTensor importable where its cache directory is not writable."""

import atexit
import os
import shlex
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path


def redirect_unwritable_pytensor_cache() -> None:
    """Give PyTensor a temporary `base_compiledir` if the default is not writable.

    PyTensor reads `PYTENSOR_FLAGS` on import, and raises if it cannot create that directory.
    A directory that the user has configured is left as it is.
    """
    if _is_creatable(_get_default_directory()):
        return
    # Without a temporary directory either, everything that does not need PyTensor still works.
    with suppress(OSError):
        flags = os.environ.get("PYTENSOR_FLAGS", "")
        if "compiledir=" in "".join([flags, *_read_config_files()]).replace(" ", ""):
            return
        directory = tempfile.mkdtemp(prefix="pricezoo-pytensor-")
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={shlex.quote(directory)}"


def _get_default_directory() -> Path:
    if sys.platform == "win32" and "LOCALAPPDATA" in os.environ:
        return Path(os.environ["LOCALAPPDATA"], "PyTensor")
    return Path(os.path.expanduser("~/.pytensor")).absolute()  # noqa: PTH111 - never raises


def _is_creatable(directory: Path) -> bool:
    """Return whether `directory`, or else its nearest existing ancestor, is writable."""
    ancestor = next(path for path in (directory, *directory.parents) if path.exists())
    return ancestor.is_dir() and os.access(ancestor, os.W_OK | os.X_OK)


def _read_config_files() -> list[str]:
    names = os.environ.get("PYTENSORRC", "~/.pytensorrc").split(os.pathsep)
    paths = map(Path, map(os.path.expanduser, names))
    return [path.read_text("utf-8", errors="replace") for path in paths if path.is_file()]
