import os
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

from cluster import running_cluster, unavailable
from lesionflow.files import read_json
from lesionflow.pipeline import resources as sizing
from lesionflow.pipeline.opening import shell_prefix
from lesionflow.pipeline.slurm import explain_end
from support import (
    BIN,
    STUDY,
    TINY_MODEL,
    WEIGHTS,
    changed,
    config_for,
    hospital,
    run,
    started,
    unchecked_plan,
)

SUBMIT = [BIN / "snakemake", "--profile", "slurm"]
CONSENTED = "Consented"


@pytest.fixture
def cluster(request):
    if unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs SLURM's daemons, and root")
    with running_cluster(*getattr(request, "param", [])) as environment:
        yield environment


def write_config(config, path="config/config.yaml"):
    Path(path).write_text(yaml.safe_dump(config))


def command_lines():
    lines = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            lines.append(path.read_bytes().decode(errors="replace"))
    return lines


class WatchedCall:
    """A running `snakemake`, and every command line that other users could see meanwhile."""

    def __init__(self, cluster, *arguments):
        self.cluster, self.seen = cluster, set()
        with open("call.log", "w") as log:
            command = [*SUBMIT, *arguments]
            self.process = subprocess.Popen(command, env=cluster, stdout=log, stderr=log)

    def wait_until(self, condition):
        deadline = time.time() + 400
        while not condition():
            is_alive = self.process.poll() is None or condition()
            assert is_alive and time.time() < deadline, Path("call.log").read_text()[-4000:]
            self.seen.update(command_lines())
            time.sleep(0.2)

    def wait_until_queued(self, rule):
        queue = ["squeue", "--states", "PD", "--Format", "Comment:200"]
        self.wait_until(lambda: f"rule_{rule}" in run(*queue, env=self.cluster))


def set_partition(cluster, name, state):
    run("scontrol", "update", f"PartitionName={name}", f"State={state}", env=cluster)


def test_a_study_runs_on_a_real_slurm_while_its_user_edits_everything(cluster):
    run(BIN / "lesionflow", "init", ".")
    profile = Path("slurm/config.yaml")  # as a user edits it: uncomment, then fill in
    text = re.sub(
        r"^( *)# (slurm_partition|set-resources|  )",
        r"\1\2",
        profile.read_text(),
        flags=re.MULTILINE,
    )
    profile.write_text(
        text.replace(": cpu ", ": main ").replace(": gpu ", ": cards ").replace("a100", "pretend")
        + "  decode: {slurm_partition: held}\n"
    )
    north = hospital(CONSENTED, 16)
    south = hospital("s", 6, 100).assign(patient_id=north["patient_id"][:6])
    config = config_for(
        {"north": north, "south": south}, where={"patient_id": list(north["patient_id"])}
    )
    on_cpu, offline = config | {"compute": {"device": "cpu"}}, cluster | {"HF_HUB_OFFLINE": "1"}
    write_config(on_cpu)
    for partition in ("held", "cards"):
        set_partition(cluster, partition, "DOWN")
    call = WatchedCall(offline)

    call.wait_until_queued("decode")
    north.sort_values("diagnosis").to_csv("north.csv", index=False)
    other = config_for({"east": hospital("e", 16, 200)}, models=["resnet50"])
    write_config(other, "other.yaml")
    run(BIN / "snakemake", "--dry-run", "--configfile", "other.yaml", env=offline)
    set_partition(cluster, "held", "UP")

    call.wait_until_queued("train")
    write_config(changed(on_cpu, training={"epochs": 3}))
    set_partition(cluster, "cards", "UP")
    call.wait_until(WEIGHTS.exists)
    Path("config/config.yaml").write_text("half: [typed")
    call.wait_until(lambda: call.process.poll() is not None)
    assert call.process.returncode == 0, Path("call.log").read_text()[-4000:]

    shown = Path("call.log").read_text()
    assert "\nrule train:\n" in shown and "Decoded 16 of 16 images." in shown
    assert shown.endswith(f"{STUDY}/report.html\n") and len(shown.splitlines()) < 150

    cases = pd.read_parquet(STUDY / "cohorts.parquet").query("hospital == 'north'").merge(north)
    assert len(cases) == 16 and cases["label"].equals(cases["diagnosis"])
    assert len(read_json(WEIGHTS.with_name("run.json"))["history"]) == 1
    assert "trained for 1 epoch in" in (STUDY / "report.html").read_text()
    assert any("/decoded/" in line and "\0job\0" in line for line in call.seen)
    assert [line for line in call.seen if CONSENTED in line] == []
    write_config(changed(on_cpu, training={"epochs": 3}))
    assert started(run(*SUBMIT, "--dry-run", env=offline))["train"] == 1

    if not torch.cuda.is_available():
        write_config(changed(config, training={"epochs": 3}))
        north.to_csv("north.csv", index=False)
        output = run(*SUBMIT, "--retries", 0, env=offline, succeeds=False, timeout=400)
        assert "asked for a GPU but cannot use one" in output.rpartition("its log is")[2]

    listing = run(
        "squeue",
        "--noheader",
        "--states",
        "CD",
        "--Format",
        "Comment:200,Partition,tres-per-job:40",
        env=cluster,
    )
    jobs = {(line.split()[0].split("_")[1], *line.split()[-2:]) for line in listing.splitlines()}
    on_gpu = {
        rule
        for rule, partition, gpus in jobs
        if partition == "cards" and gpus.endswith("gpu:pretend:1")
    }
    assert on_gpu == {"train", "predict"}
    # Three rules reach the queue, so the study waits through three rounds.
    assert {rule for rule, _, gpus in jobs if "gpu" not in gpus} == {"decode"}


@pytest.fixture
def tiny_study():
    run(BIN / "lesionflow", "init", ".")
    config = config_for({"north": hospital("n", 16)}, models=["mobilenet_v3"])
    write_config(config)
    return config


@pytest.mark.parametrize("cluster", [[2]], indirect=True)
def test_the_doctor_reports_from_a_cluster_that_forgets_jobs_at_once(cluster, tiny_study):
    with open("slurm/config.yaml", "a") as profile:  # as the manual has it, for such a name
        profile.write("set-resources: {doctor: {gpu: 0, slurm_extra: \"'-G pretend-80gb:1'\"}}\n")
    call = WatchedCall(cluster, "doctor")
    queue = ["squeue", "--Format", "tres-per-job:40"]
    call.wait_until(lambda: "gpu:pretend-80gb:1" in run(*queue, env=cluster))
    call.wait_until(lambda: call.process.poll() is not None)
    report = Path("results/doctor.txt").read_text()
    assert report in Path("call.log").read_text()
    is_healthy = torch.cuda.is_available()
    assert (call.process.returncode == 0) == ("PROBLEM" not in report) == is_healthy


def test_a_preempted_job_fails_and_its_log_says_why(cluster, tiny_study):
    write_config(tiny_study | {"compute": {"device": "cpu"}})
    call = WatchedCall(cluster, "doctor", "--retries", "0")
    call.wait_until(Path("results/logs/doctor.log").exists)
    run("sbatch", "-p", "urgent", "-c", 8, "--mem", 100, "--wrap", "sleep 5", env=cluster)
    call.wait_until(lambda: call.process.poll() is not None)
    assert call.process.returncode == 1
    assert "Another job took its place" in Path("results/logs/doctor.log").read_text()


@pytest.mark.parametrize(
    ("verdict", "line", "key"),
    [
        ("status is: 'OUT_OF_MEMORY'", "", "`mem_mb`"),
        ("status is: 'FAILED'", "slurmstepd-n1: error: Detected 1 oom-kill event(s)", "`mem_mb`"),
        ("", "[2025-01-01T10:00:00.1] error: *** JOB 7 CANCELLED DUE TO TIME LIMIT", "`runtime`"),
    ],
)
def test_slurms_reason_comes_with_its_remedy(verdict, line, key):
    text = explain_end(verdict, f"rule train:\n{line}\n")
    assert line in text and verdict in text and key in text.splitlines()[-1]
    assert "rule train" not in text


def test_a_job_that_the_kernel_kills_says_so_in_its_log():
    Path("dying.py").write_text("import os\ndef die(): os.kill(os.getpid(), 9)\n")
    Path("job.json").write_text(
        '{"name": "j", "function": "dying:die", "arguments": {}, "digest": "", '
        '"outputs": [], "upstream": [], "watched": []}'
    )
    script = shell_prefix(uses_conda=False) + "lesionflow job job.json 2>&1 | tee job.log"
    run("bash", "-c", script, succeeds=False, env=os.environ | {"PYTHONPATH": os.getcwd()})
    assert Path("job.log").read_text().endswith("Killed, most likely for memory.\n")


def plan_of(files, **study):
    plan = unchecked_plan(config_for({"north": hospital("n", 1)}, training={}, **study))
    plan.snapshot.survey["files"]["north"]["count"] = files
    plan.snapshot.survey["cases"]["study"] = {"north": files}
    return plan


def test_requests_follow_the_model_and_the_data_and_grow_on_retry():
    def request(model=TINY_MODEL, files=500, attempt=1):
        asked = sizing.training(plan_of(files), "study", model)
        return asked.runtime(attempt), asked.memory(attempt)

    minutes, megabytes = request()
    assert request("vit")[0] > minutes
    assert request("mdl_iia")[1] > megabytes
    for larger in (request(files=5000), request(attempt=2)):
        assert larger[0] > minutes
        assert larger[1] > megabytes


@pytest.mark.parametrize(
    "rule", ["index", "split", "admit", "statistics", "cache_minmax", "evaluate"]
)
def test_a_rule_leaves_the_login_node_when_its_data_grow(rule):
    assert sizing.is_light(plan_of(3000), rule)
    assert not sizing.is_light(plan_of(100_000), rule)


def test_large_files_and_large_networks_leave_the_login_node():
    plan = plan_of(3000)
    assert not sizing.is_light(plan, "decode")
    plan.snapshot.survey["files"]["north"]["size"] = 3000 * 20_000_000
    assert not sizing.is_light(plan, "index")
    for model, is_light in {"densenet121": True, "vit": False}.items():
        assert sizing.is_light(plan_of(1, models=[model]), "explain") == is_light


@pytest.mark.slow
def test_a_workstation_starts_as_many_gpu_jobs_as_it_has_cards(tiny_study):
    Path("sitecustomize.py").write_text(
        "import lesionflow.training.cards as cards\ncards.count_cards = lambda: 2\n"
    )
    target, two_cards = "results/hospitals/north/images.parquet", {"PYTHONPATH": os.getcwd()}
    output = run(BIN / "snakemake", target, "--cores", 16, env=os.environ | two_cards)
    assert re.search(r"Provided resources: gpu=\D*2", output)
