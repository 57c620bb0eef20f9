import os
import re
from pathlib import Path

import pytest
import torch
import yaml

from cluster import running_cluster, unavailable
from lesionflow.config.root import load
from lesionflow.pipeline.plan import Plan
from support import BIN, TINY_MODEL, config_for, hospital, run


@pytest.fixture(scope="module")
def cluster():
    if unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs SLURM's daemons, and root")
    with running_cluster() as environment:
        yield environment


def submit(config, cluster, *arguments, **options):
    Path("config/config.yaml").write_text(yaml.safe_dump(config))
    return run(
        BIN / "snakemake", "--profile", "slurm", *arguments, env=cluster, timeout=900, **options
    )


def test_the_profile_runs_a_study_on_a_real_slurm(cluster):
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
    )
    config = config_for({"north": hospital("n", 16), "south": hospital("s", 6, 100)})
    offline = cluster | {"HF_HUB_OFFLINE": "1"}

    if not torch.cuda.is_available():
        assert "asked for a GPU but cannot use one" in submit(
            config, offline, "--retries", 0, succeeds=False
        )
    submit(config | {"compute": {"device": "cpu"}}, offline)
    assert Path("results/studies/study/report.html").exists()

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
    # Five rules reach the queue, so no study waits through more than five rounds.
    assert {rule for rule, _, gpus in jobs if "gpu" not in gpus} == {"index", "decode", "explain"}


def test_requests_follow_the_model_and_the_data_and_grow_on_retry():
    def request(model=TINY_MODEL, files=500, attempt=1):
        config = load(config_for({"north": hospital("n", 1)}, training={}))
        plan = Plan(config, {"hospitals": {"north": {"files": files}}, "devices": {}})
        return [
            ask("study", model, "development", attempt) for ask in (plan.minutes, plan.megabytes)
        ]

    minutes, megabytes = request()
    assert request("vit")[0] > minutes
    assert request("mdl_iia")[1] > megabytes
    for larger in (request(files=5000), request(attempt=2)):
        assert larger[0] > minutes
        assert larger[1] > megabytes
