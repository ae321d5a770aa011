"""A study gives the same result wherever it runs, and however often it is interrupted."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.testing import CliRunner

import pricezoo as pz
from pricezoo.cli import app
from pricezoo.inference import executors
from pricezoo.inference.executors import as_finished, executing
from pricezoo.inference.structured.sampler import Structured
from pricezoo.simulations import checkpoints, running
from pricezoo.simulations.suite import built_in_folder, read_studies

FORMULA = "log(units) ~ log(price) + (1 | store)"
STUDY = pz.Demand(FORMULA), pz.examples.six_stores()


def threaded(count=60, study=STUDY, **options):
    with ThreadPoolExecutor(2) as pool:
        return pz.sbc(*study, replicates=count, executor=pool, **{"seed": 3} | options)


@pytest.fixture(scope="module")
def expected():
    return threaded()


def after_batches(monkeypatch, count, action):
    """Act once that many batches have been kept."""
    keep, seen = checkpoints.Checkpoint.add, []

    def add(self, results):
        keep(self, results)
        seen.append(results)
        if len(seen) == count:
            action()

    monkeypatch.setattr(checkpoints.Checkpoint, "add", add)
    return seen


def test_local_processes_work_from_a_script_without_a_main_guard(expected, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import pricezoo as pz\n"
        f"spec = pz.Demand({FORMULA!r})\n"
        "result = pz.sbc(spec, pz.examples.six_stores(), replicates=60, seed=3)\n"
        "print(result.ranks.to_json())\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout.strip(), done.stderr) == (expected.ranks.to_json(), "")


def test_a_dask_cluster_survives_a_killed_worker(expected, monkeypatch):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as own, own.get_client() as client:
        victim, killed = min(client.run(os.getpid).values()), []
        after_batches(monkeypatch, 1, lambda: killed.append(os.kill(victim, signal.SIGKILL)))
        result = pz.sbc(*STUDY, replicates=60, seed=3, executor=client)
        assert killed
        assert victim not in client.run(os.getpid, on_error="ignore").values()
    assert result.replicates == expected.replicates


def test_an_interrupted_study_resumes_without_repeating_or_losing(expected, monkeypatch, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    path, seen = tmp_path / "kept.jsonl", after_batches(monkeypatch, 4, interrupt)
    with pytest.raises(KeyboardInterrupt):
        threaded(checkpoint=path)
    with pytest.raises(pz.InputError, match="not finished"):
        checkpoints.Checkpoint(path).result()
    with path.open("a") as file:
        file.write('{"number": 59, "dig')  # As a power cut would leave it.
    assert threaded(checkpoint=path, seed=None).replicates == expected.replicates
    assert sorted(one.number for batch in seen for one in batch) == list(range(60))


@pytest.mark.filterwarnings("error")
def test_ctrl_c_kills_the_local_workers_without_a_traceback(capfd, caplog):
    def jobs():
        yield from [60] * 200
        time.sleep(1)  # The workers' queue fills, and the other jobs stay behind it.
        raise KeyboardInterrupt

    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt), executing(None) as pool:
        list(as_finished(pool, time.sleep, jobs()))
    assert "Traceback" not in capfd.readouterr().err + caplog.text
    assert time.monotonic() - start < 30


def test_an_error_cancels_the_waiting_jobs_and_leaves_the_users_executor_running():
    started = []
    with ThreadPoolExecutor(1) as own:
        with pytest.raises(ZeroDivisionError), executing(own) as pool:
            list(
                as_finished(pool, lambda k: (started.append(k), time.sleep(0.1), 1 / k), range(50))
            )
        assert own.submit(len, started).result() < 50


def test_a_worker_that_dies_is_reported_plainly():
    with pytest.raises(pz.InputError, match="worker process died"), executing(None) as pool:
        list(as_finished(pool, os._exit, [1]))


def test_a_dying_worker_fails_one_replicate_which_resumes(expected, monkeypatch, tmp_path):
    def run_or_exit(batch):
        if any(simulation.number == 7 for simulation in batch.simulations):
            os._exit(1)
        return [saved_replicates[simulation.number] for simulation in batch.simulations]

    saved_replicates, path = expected.replicates, tmp_path / "checkpoint.jsonl"
    with monkeypatch.context() as patch:
        patch.setattr(running, "run_batch", run_or_exit)
        result = pz.sbc(*STUDY, replicates=20, seed=3, checkpoint=path)
    assert not result.passed
    assert result.troubles["cause"].filter([7]).item().startswith("A worker process died")
    assert result.ranks.equals(expected.ranks[:20].drop(7))
    assert checkpoints.Checkpoint(path).result() == result
    saved_batches = after_batches(monkeypatch, 0, None)
    assert threaded(20, checkpoint=path).replicates == expected.replicates[:20]
    assert [[replicate.number for replicate in batch] for batch in saved_batches] == [[7]]
    assert checkpoints.Checkpoint(path).result().passed


def test_a_broken_process_pool_leaves_a_study_that_resumes(expected, monkeypatch, tmp_path):
    path = tmp_path / "checkpoint.jsonl"
    monkeypatch.setattr(executors, "_MAX_PENDING_JOBS", 1)
    with ProcessPoolExecutor(1) as pool:
        after_batches(monkeypatch, 1, lambda: pool.submit(os._exit, 1).exception())
        with pytest.raises(pz.InputError, match=r"15 of 20 replicates are missing.*Not run"):
            pz.sbc(*STUDY, replicates=20, seed=3, executor=pool, checkpoint=path)
    assert len(checkpoints.Checkpoint(path).done) == 5
    assert threaded(20, checkpoint=path).replicates == expected.replicates[:20]


def test_a_longer_study_extends_a_shorter_one(expected, tmp_path):
    assert threaded(20, checkpoint=tmp_path / "kept").replicates == expected.replicates[:20]
    assert threaded(60, checkpoint=tmp_path / "kept").replicates == expected.replicates


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 4},
        {"study": (pz.Demand(FORMULA, noise_by="store"), STUDY[1])},
        {"study": (STUDY[0], STUDY[1].assign(price=STUDY[1]["price"][::-1].to_numpy()))},
        {"reject": lambda outcome: outcome.mean() > 3},
    ],
)
def test_another_studys_checkpoint_is_refused_and_left_whole(change, tmp_path):
    first = threaded(20, checkpoint=tmp_path / "kept")
    with pytest.raises(pz.InputError, match="another spec"):
        threaded(20, checkpoint=tmp_path / "kept", **change)
    assert threaded(20, checkpoint=tmp_path / "kept").replicates == first.replicates


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    (path := tmp_path / "sales.csv").write_text("units,price")
    with pytest.raises(pz.InputError, match="not a checkpoint"):
        threaded(checkpoint=path)
    assert path.read_text() == "units,price"


def test_a_checkpoint_gives_the_verdict_of_the_latest_call(tmp_path):
    (path := tmp_path / "kept").touch()  # As `tempfile` would leave it.
    threaded(30, checkpoint=path)
    latest = threaded(20, checkpoint=path, false_alarm_rate=0.05)
    assert checkpoints.Checkpoint(path).result() == latest


def test_a_checkpoint_must_be_a_file(tmp_path):
    for place in (tmp_path, True):
        with pytest.raises(pz.InputError, match="name of a file"):
            threaded(checkpoint=place)


@pytest.fixture
def command(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(executors, "executing", lambda _: ThreadPoolExecutor(1))
    STUDY[1].to_csv("sales.csv", index=False)
    (tmp_path / "spec.toml").write_text(f'model = "demand"\nformula = "{FORMULA}"\n')
    return lambda *words: CliRunner().invoke(app, ["sbc", "--replicates", "20", *words])


def test_the_command_calibrates_a_spec_and_exits_with_1_on_failure(command, monkeypatch, tmp_path):
    assert command("spec.toml", "sales.csv", "--seed", "1").exit_code == 0
    assert "Calibration passed" in (tmp_path / "sbc-results/report.html").read_text("utf-8")
    assert "log likelihood" in (tmp_path / "sbc-results/results.csv").read_text("utf-8")
    monkeypatch.setattr(Structured, "sample", lambda *_: 1 / 0)
    assert command("spec.toml", "sales.csv").exit_code == 0  # Nothing is left to fit.
    assert command("spec.toml", "sales.csv", "--overwrite").exit_code == 1


def test_the_command_runs_the_suite_or_a_users_study_file(command, tmp_path):
    result = command("--only", "pooled", "--seed", "1")
    assert (result.exit_code, result.output.count("SBC passed")) == (0, 4)
    assert "at most 0.25% of such studies" in result.output
    (tmp_path / "own.toml").write_text(
        f'[a]\nmodel="demand"\nformula="{FORMULA}"\ntable="sales.csv"'
    )
    assert "exists" in command("own.toml").output
    assert "own: a: SBC passed" in command("own.toml", "--out", "own", "--seed", "1").output
    assert "name a data file" in command("spec.toml").output


def write_studies(**formulas):
    sections = (
        f'[{name}]\nmodel="demand"\nformula="{own}"\ntable="sales.csv"\n'
        for name, own in formulas.items()
    )
    Path("own.toml").write_text("".join(sections))


def test_a_study_picked_out_of_a_suite_keeps_its_seed(command):
    write_studies(first=FORMULA, second=FORMULA)
    assert command("own.toml", "--seed", "1").exit_code == 0
    alone = command("own.toml", "--seed", "1", "--only", "second")
    assert (alone.exit_code, "seed 2." in alone.output) == (0, True)


@pytest.mark.parametrize("formula", ["units ~ pric", "units"])
def test_a_faulty_study_is_named_before_any_other_runs(command, formula):
    write_studies(sound=FORMULA, faulty=formula)
    assert command("own.toml").output.startswith("Error: In the study 'own: faulty'")


@pytest.mark.parametrize(
    "words",
    [
        "spec.toml sales.csv --replicates 5",
        "spec.toml sales.csv --seed -1",
        "spec.toml sales.csv --only demand",
        "own.toml --sheet sales",
        "own.toml --only faulty",
    ],
)
def test_a_refused_command_overwrites_nothing(command, words):
    write_studies(sound=FORMULA, faulty="units ~ pric")
    Path("results.csv").write_text("kept")
    assert command(*words.split(), "--out", ".", "--overwrite").exit_code == 2
    assert Path("results.csv").read_text() == "kept"


def test_the_published_results_cover_the_suite():
    lines = (built_in_folder().parent / "results.csv").read_text("utf-8-sig")
    assert [name for name in read_studies(built_in_folder()) if name not in lines] == []
