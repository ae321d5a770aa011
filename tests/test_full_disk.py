"""A failed write raises `OSError` or exits with 2, and leaves the previous files as they were."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import pricezoo as pz
from pricezoo.cli import app

resource = pytest.importorskip("resource")


@contextmanager
def limit_file_size(byte_count):
    """Fail writes beyond `byte_count` in any file, as `ulimit -f` does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


WRITERS = {
    "fit.nc": lambda fit, path: fit.save(path),
    "table.csv": lambda fit, path: pz.export(fit.data, path),
    "table.xlsx": lambda fit, path: pz.export(fit.data, path),
    "report.html": pz.report,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_failed_write_raises_and_can_be_repeated(stores_fit, tmp_path, name):
    (path := tmp_path / name).write_text("previous")
    with pytest.raises(OSError, match=name) as raised, limit_file_size(10_000):
        WRITERS[name](stores_fit, path)
    assert raised.value.errno == errno.EFBIG
    assert read_files(tmp_path) == {path: b"previous"}
    WRITERS[name](stores_fit, path)
    assert path.stat().st_size > 10_000


def test_fit_many_raises_and_leaves_no_file(stores, tmp_path):
    spec, table = pz.Demand("log(units) ~ log(price)"), stores.head(100)
    with ThreadPoolExecutor(1) as pool:
        pz.fit_many(spec, table, "store", executor=pool, seed=1)  # Compiles the kernels.
        with pytest.raises(OSError, match=r"\.nc"), limit_file_size(10_000):
            pz.fit_many(spec, table, "store", folder=tmp_path, executor=pool, seed=1)
    assert not read_files(tmp_path)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("fit spec.toml sales.csv --seed 1", "results/fit.nc"),
        ("report fit.nc", "report.html"),
        ("predict fit.nc sales.csv --out rows.xlsx", "rows.xlsx"),
        ("prune spec.toml sales.csv --top 500", "pruned.csv"),
        ("convert wide.csv --wide", "wide_long.csv"),
    ],
)
def test_a_command_prints_one_message(stores_fit, tmp_path, monkeypatch, command, name):
    monkeypatch.chdir(tmp_path)
    stores_fit.save("fit.nc")
    stores_fit.data.to_csv("sales.csv", index=False)
    Path("spec.toml").write_text(f'model = "demand"\nformula = "{stores_fit.spec.formula}"\n')
    wide = pd.DataFrame({"id": range(2000), "choice": [1, 2] * 1000, "price_1": 2, "price_2": 3})
    wide.to_csv("wide.csv", index=False)
    files = read_files(".")
    with limit_file_size(10_000):
        result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 2
    assert result.stderr == f"Error: {Path(name)}: {os.strerror(errno.EFBIG)}.\n"
    assert read_files(".") == files
