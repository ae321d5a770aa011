"""Nothing needs a writable cache directory."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import pricezoo as pz
from pricezoo.caches import redirect_unwritable_pytensor_cache

FORMULA = "log(units) ~ log(price)"
CACHE_VARIABLES = ["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "NUMBA_CACHE_DIR", "MPLCONFIGDIR"]


@pytest.fixture
def unwritable_environment(monkeypatch, tmp_path):
    """Put every cache directory under a regular file, where not even root can write."""
    (tmp_path / "file").touch()
    for name in CACHE_VARIABLES:
        monkeypatch.setenv(name, str(tmp_path / "file" / name))
    # This leaves out the locator for the package's own directory.
    monkeypatch.setenv(
        "NUMBA_CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator,UserWideCacheLocator"
    )
    monkeypatch.setenv("PYTENSOR_FLAGS", "cxx=")
    monkeypatch.delenv("PYTENSORRC", raising=False)


def run_script(directory, source):
    (script := directory / "script.py").write_text(source, encoding="utf-8")
    command = [sys.executable, script]
    return subprocess.check_output(command, cwd=directory, text=True).splitlines()


def test_fitting_loading_and_reporting_work_without_a_cache(request, tmp_path):
    expected = pz.Demand(FORMULA, price="price").fit(pz.examples.six_stores(), seed=1).summary()
    request.getfixturevalue("unwritable_environment")
    means, compile_directory, cxx_flag = run_script(
        tmp_path,
        f"""
import pricezoo as pz
spec, table = pz.Demand({FORMULA!r}, price="price"), pz.examples.six_stores()
spec.fit(table, seed=1).save("fit.nc")
fit = pz.load("fit.nc")
pz.report(fit, "report.html")
spec.build(table)
import pytensor
print(*fit.summary()["mean"])
print(pytensor.config.base_compiledir, repr(pytensor.config.cxx), sep="\\n")
""",
    )
    assert [float(mean) for mean in means.split()] == pytest.approx(expected["mean"].tolist())
    assert "data:image" in (tmp_path / "report.html").read_text("utf-8")
    assert not Path(compile_directory).exists()
    assert cxx_flag == "''"


def test_a_kernel_runs_if_its_cache_fails_after_import(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    source = """
import pathlib, shutil, sys
from pricezoo.inference.structured.kernels.compiling import entry
@entry
def double(value):
    return 2 * value
print(double(1), double.stats.cache_hits.total())
"""
    assert [run_script(tmp_path, source) for _ in range(2)] == [["2 0"], ["2 1"]]
    source += 'shutil.rmtree("cache"); pathlib.Path("cache").touch(); print(double(1.5))'
    assert run_script(tmp_path, source)[-1] == "3.0"


@pytest.mark.usefixtures("unwritable_environment")
@pytest.mark.parametrize("setting", ["writable_home", "flag", "config_file"])
def test_a_usable_pytensor_directory_is_not_replaced(setting, monkeypatch, tmp_path):
    (config_file := tmp_path / "pytensorrc").write_text(f"[global]\nbase_compiledir = {tmp_path}")
    name, value = {
        "writable_home": ("HOME", tmp_path),
        "flag": ("PYTENSOR_FLAGS", f"base_compiledir={tmp_path}"),
        "config_file": ("PYTENSORRC", config_file),
    }[setting]
    monkeypatch.setenv(name, str(value))
    flags = os.environ["PYTENSOR_FLAGS"]
    redirect_unwritable_pytensor_cache()
    assert os.environ["PYTENSOR_FLAGS"] == flags
