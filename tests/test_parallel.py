import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
from joblib.externals.loky import BrokenProcessPool

from lesionflow.images import parallel
from lesionflow.images.parallel import map_images
from support import ROOT, run


@pytest.fixture
def eager(monkeypatch):
    """Workers take over after two tasks."""
    monkeypatch.setattr(parallel, "STARTUP_SECONDS", 0)
    monkeypatch.setattr(parallel, "RESULTS_PER_WORKER", 2)


def test_quick_work_starts_no_worker():
    assert set(map_images(lambda _: os.getpid(), range(50), 8)) == {os.getpid()}


def test_results_keep_their_order_and_workers_wait_for_a_slow_reader(eager):
    results = map_images(lambda k: Path(f"{k}.done").touch() or k, range(20), 2)
    assert [next(results) for _ in range(3)] == [0, 1, 2]
    time.sleep(0.2)
    assert len(list(Path().glob("*.done"))) == 2 + 2 * 2
    assert list(results) == list(range(3, 20))


def test_a_killed_worker_is_an_error(eager):
    parent = os.getpid()
    with pytest.raises(BrokenProcessPool):
        list(
            map_images(
                lambda _: os.getpid() == parent or os.kill(os.getpid(), signal.SIGKILL), range(4), 2
            )
        )


def test_workers_run_the_copy_that_was_launched_and_none_of_the_users_files():
    copy = shutil.copytree(ROOT / "workflow/lesionflow", Path("elsewhere/lesionflow").resolve())
    Path("random.py").write_text("raise SystemExit")
    (copy / "cli.py").write_text(
        "import os\n"
        "from lesionflow.images import parallel\n"
        "def origin(parent): return os.getpid() == parent, __file__\n"
        "def main():\n"
        "    parallel.STARTUP_SECONDS = 0\n"
        "    print(list(parallel.map_images(origin, [os.getpid()] * 3, 2))[1:])\n"
    )
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONSAFEPATH"}
    output = run(sys.executable, "-P", copy / "__main__.py", env=environment)
    assert output.strip() == str([(True, str(copy / "cli.py")), (False, str(copy / "cli.py"))])
