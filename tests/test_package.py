import re
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from support import ROOT, config_for, hospital, run


def test_the_pins_lie_within_the_declared_ranges():
    pins = dict(
        re.findall(
            r"^([\w.-]+)==([^\s;]+)", (ROOT / "envs/requirements.txt").read_text(), re.MULTILINE
        )
    )
    declared = map(
        Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    )
    assert [r.name for r in declared if pins[r.name] not in r.specifier] == []


def test_conda_has_the_same_pins_as_pip():
    conda = yaml.safe_load((ROOT / "envs/lesionflow.yaml").read_text())["dependencies"][-1]["pip"]
    lines = (ROOT / "envs/requirements.txt").read_text().splitlines()
    assert conda == [line for line in lines if not line.startswith("#")]


@pytest.mark.slow
def test_the_wheel_runs_a_study_outside_the_checkout(tmp_path):
    run(
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target",
        "wheel",
        "--directory",
        tmp_path,
        cwd=ROOT,
    )
    venv.create("environment", symlinks=True)
    python = tmp_path / "environment/bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        *tmp_path.glob("*.whl"),
    )
    # Borrow the dependencies. The checkout stays out, as .pth files are not read recursively.
    [packages] = tmp_path.glob("environment/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    run("environment/bin/lesionflow", "init", ".")
    assert "synthetic_subtype" in run(python, "-m", "snakemake", "--dry-run")
    Path("config/config.yaml").write_text(
        str(config_for({"north": hospital("n", 16)}, models=["mobilenet_v3"]))
    )
    run(python, "-m", "snakemake", "--cores", 1)
    assert str(packages) in run(python, "-c", "import lesionflow; print(lesionflow.__file__)")
    assert Path("results/studies/study/report.html").exists()
    assert Path("slurm/config.yaml").exists()
