import re
import shutil
import sys
import sysconfig
import time
import tomllib
import venv
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from pip._internal.req import parse_requirements

from lesionflow.pipeline.environment import conda_environment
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


@pytest.mark.parametrize("build", ["cu126", "cpu"])
def test_one_setting_picks_the_build_of_torch_for_pip_and_conda(build, monkeypatch):
    monkeypatch.delenv("LESIONFLOW_TORCH", raising=False)
    assert conda_environment(ROOT / "envs") == str(ROOT / "envs/lesionflow.yaml")
    monkeypatch.setenv("LESIONFLOW_TORCH", build)
    pins = (ROOT / "envs/requirements.txt").read_text().splitlines()[2:]
    chosen = [f"{pin}+{build}" for pin in pins if pin.startswith(("torch=", "torchvision="))]
    read = parse_requirements(str(ROOT / "envs/torch.txt"), session=None)
    assert [line.requirement for line in read] == chosen
    conda = yaml.safe_load(Path(conda_environment(ROOT / "envs")).read_text())
    index = f"--extra-index-url https://download.pytorch.org/whl/{build}"
    assert conda["dependencies"][-1]["pip"] == [*pins, index, *chosen]


def test_make_installs_again_when_the_build_of_torch_changes(monkeypatch):
    shutil.copytree(ROOT / "envs", "envs")
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, name)
    Path(".venv/bin").mkdir(parents=True)
    for program in ("python", "pip"):
        Path(".venv/bin", program).symlink_to(shutil.which("true"))

    def installed(build):
        monkeypatch.setenv("LESIONFLOW_TORCH", build)
        time.sleep(0.02)  # make goes by file dates
        return re.findall(r"-r envs/(\w+)", run("make", "install"))

    both = ["requirements", "torch"]
    builds = ["", "cu126", "cu126", "", "cpu", "cu126"]
    assert list(map(installed, builds)) == [["requirements"], both, [], [], both, both]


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
