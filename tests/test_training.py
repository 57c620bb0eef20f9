import copy
import errno
import pickle
import re
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from lesionflow import cli
from lesionflow.cache import DamagedArrayError, read_rows
from lesionflow.catalog import MODELS
from lesionflow.config.recipes import RECIPES
from lesionflow.errors import UserError
from lesionflow.files import read_json, write_json
from lesionflow.models.factory import build
from lesionflow.training import cases as cases_module
from lesionflow.training import checkpoint, run
from lesionflow.training.cases import Cases, Pixels
from lesionflow.training.gradcam import heat_maps
from lesionflow.training.hardware import usable_threads
from lesionflow.training.loop import Trainer
from lesionflow.training.optimiser import build_optimiser, learning_rate, set_rate
from lesionflow.training.precision import FLOAT16, FLOAT32
from lesionflow.training.scoring import load_network, predict_cohort, score
from lesionflow.training.synthetic import synthetic_trainer
from support import CLASSES, TINY_MODEL, picture, training

CPU = torch.device("cpu")
COMPUTE = {"device": "cpu", "gpus": 0, "cpu_fallback": False}


def job(folder="run", seed=1, model=TINY_MODEL, views=("US",), pixels=None, **changes):
    """The arguments of a small training job, whose inputs are written on the way."""
    if pixels is None:
        pixels = np.stack([picture(k, (36, 36), 30 * (k % 2)) for k in range(40)]) / 255
    count = len(pixels) // len(views)
    case = np.repeat(range(count), len(views))
    members = pd.DataFrame(
        {
            "hospital": "h",
            "patient_id": case.astype(str),
            "case_id": "",
            "view": list(views) * count,
        }
    )
    members.assign(
        label=np.array(CLASSES)[case % 2],
        cohort=np.where(case < 0.8 * count, "train", "validation"),
    ).to_parquet("members.parquet")
    np.save("cache.npy", pixels.astype(np.float16))
    write_json(
        Path("statistics.json"),
        {m: {"mean": 0, "std": 1, "min": 0, "max": 1} for m in ("US", "MG")},
    )
    recipe = training(
        **{"epochs": 6, "image_size": 32, "batch_size": 8, "pretrained": False} | changes
    )
    return {
        "settings": {
            "model": model,
            "seed": seed,
            "views": list(views),
            "classes": CLASSES,
            "training": recipe,
        },
        "identity": {"key": "key", "family": "family", "fingerprints": {}},
        "compute": COMPUTE,
        "threads": 1,
        "members": Path("members.parquet"),
        "cache": Path("cache.npy"),
        "statistics": Path("statistics.json"),
        "pretrained": None,
        "folder": Path(folder),
    }


def weights(arguments):
    run.train(**arguments)
    return (arguments["folder"] / "weights.safetensors").read_bytes()


def command_line(arguments):
    plain = {key: str(v) if isinstance(v, Path) else v for key, v in arguments.items()}
    nothing_read = {"digest": "", "outputs": [], "upstream": [], "watched": []}
    file = {"name": "train", "function": "lesionflow.training.run:train", "arguments": plain}
    write_json(Path("job.json"), file | nothing_read)
    return ["job", "job.json"]


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_same_seed_gives_the_same_weights_streamed_or_not(recipe, monkeypatch):
    first = weights(job("a", recipe=recipe, epochs=2))
    assert weights(job("b", recipe=recipe, epochs=2, seed=2)) != first
    monkeypatch.setattr(cases_module, "RESIDENT_BYTES", 0)
    assert weights(job("c", recipe=recipe, epochs=2)) == first


def test_frozen_blocks_keep_their_weights_and_the_rest_learn():
    arguments = job(model="timm:test_vit", recipe="quick", epochs=1, frozen_blocks=2)
    run.train(**arguments)
    torch.manual_seed(1)
    start = build(arguments["settings"]).trunks["US"].state_dict()
    end = load_network(arguments["settings"], Path("run/weights.safetensors"), CPU).trunks["US"]
    moved = {name for name, value in end.state_dict().items() if not value.equal(start[name])}
    kept = ("cls_token", "pos_embed", "patch_embed.", "blocks.0.", "blocks.1.")
    assert moved == {name for name in start if not name.startswith(kept)}


def test_the_kept_epoch_is_the_best_of_the_last_third_and_is_scored_in_float32(monkeypatch):
    areas, validate, states = iter([1.0, 0.9, 0.9, 0.99, 0.8, 0.7]), Trainer.validate, []

    def scripted(self, mixed_precision):
        scores, probabilities = validate(self, mixed_precision)
        states.append(self.network.head.weight.clone())
        return scores | {"auc": next(areas, scores["auc"])}, probabilities

    monkeypatch.setattr(Trainer, "validate", scripted)
    arguments = job()
    run.train(**arguments)
    record, network = (
        read_json(Path("run/run.json")),
        load_network(arguments["settings"], Path("run/weights.safetensors"), CPU),
    )
    assert record["epoch"] == 5
    assert torch.equal(network.head.weight, states[4])
    with torch.no_grad():
        expected = network(
            torch.from_numpy(np.load("cache.npy")[32:, None, 2:34, 2:34]).float()
        ).softmax(1)[:, 1]
    np.testing.assert_allclose(
        pd.read_parquet("run/predictions/development.parquet")["p_malignant"], expected, atol=1e-6
    )
    assert record["score"] == pytest.approx(roc_auc_score([0, 1] * 4, expected))


@pytest.mark.slow
def test_a_killed_run_resumes_to_identical_weights():
    unbroken, arguments = weights(job("unbroken", epochs=60)), job(epochs=60)
    script = "from lesionflow import cli; from lesionflow.training import checkpoint as c\n"
    script += "c.INTERVAL_SECONDS = 0; c.LARGEST_SHARE_OF_RUN = 99; cli.main()"
    command = [sys.executable, "-u", "-c", script, *command_line(arguments)]
    for stop, epoch in [("terminate", 10), ("kill", 45)]:
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            lines = []
            while f"epoch {epoch}/" not in "".join(lines[-1:]):
                lines.append(next(process.stdout))
            time.sleep(0.02)
            getattr(process, stop)()
        assert ("resuming" in lines[1]) == (stop == "kill")
        assert not Path("run/weights.safetensors").exists()
    assert weights(arguments) == unbroken
    assert not list(Path("run").glob("*checkpoint*"))


@pytest.mark.parametrize("change", [None, "identity", "library"])
def test_a_checkpoint_is_resumed_only_if_nothing_changed(change, monkeypatch, capsys):
    monkeypatch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "remove", lambda _: None)
    run.train(**(arguments := job(epochs=1)))
    if change == "identity":
        arguments["identity"]["key"] = "other"
    if change == "library":
        monkeypatch.setattr(run, "version", lambda _: "99")
    run.train(**arguments)
    assert ("resuming" in capsys.readouterr().out) == (change is None)


def test_a_diverging_run_fails_clearly():
    with pytest.raises(UserError, match="finite"):
        run.train(**job(learning_rate=1e30))
    assert [path.name for path in Path("run").iterdir()] == ["progress.json"]
    assert read_json(Path("run/progress.json"))["status"] == "FAILED"


def test_a_full_disk_fails_clearly(monkeypatch, capsys):
    write = Path.write_bytes

    def half_written(path, contents):
        write(path, contents[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half_written)
    assert cli.main(command_line(job(epochs=1))) == 1
    assert "The disk is full" in capsys.readouterr().err
    assert [path.name for path in Path("run").iterdir()] == ["progress.json"]


@pytest.mark.parametrize("damage", ["cut short", "emptied", "one bit"])
def test_a_damaged_checkpoint_is_discarded(damage, monkeypatch, capsys):
    monkeypatch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "remove", lambda _: None)
    first = weights(arguments := job(epochs=1))
    [path] = Path("run").glob("checkpoint*")
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= damage == "one bit"
    path.write_bytes(contents[: {"cut short": -99, "emptied": 0}.get(damage)])
    assert weights(arguments) == first
    said = capsys.readouterr().out
    assert "starts afresh" in said and "resuming" not in said


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:-1],
        lambda whole: whole[:40],
        lambda whole: b"",
        lambda whole: whole + b"00",
        lambda whole: bytes(len(whole)),
        lambda whole: whole.replace(b"(4, 8, 8)", b"(4, 8, 8 "),
        lambda whole: whole.replace(b"(4, 8, 8)", b"(3, 8, 8)"),
    ],
)
def test_a_damaged_cache_is_named(damage):
    np.save(path := Path("cache.npy"), np.ones((4, 8, 8), np.float16))
    path.write_bytes(damage(path.read_bytes()))
    for read in (lambda: Pixels(path, CPU), lambda: read_rows(path, np.arange(1))):
        with pytest.raises(DamagedArrayError, match=r"cache\.npy is damaged") as caught:
            read()
        assert pickle.loads(pickle.dumps(caught.value)).path == path


def float16_trainer(monkeypatch, precision=FLOAT16):
    """A CPU can do a V100's arithmetic, slowly."""
    monkeypatch.setattr("lesionflow.training.loop.choose_precision", lambda *_: precision)
    settings = job(recipe="robust")["settings"]
    return synthetic_trainer(settings, Pixels(Path("cache.npy"), CPU), 8, 4)


def test_float16_skips_a_step_that_overflows_and_resumes_with_its_scale(monkeypatch):
    unbroken, resumed = float16_trainer(monkeypatch), float16_trainer(monkeypatch)
    unbroken.scaler = torch.GradScaler("cpu", init_scale=2.0**20)
    before = unbroken.network.head.weight.clone()
    unbroken.run_epoch()
    assert torch.equal(unbroken.network.head.weight, before)
    resumed.restore(copy.deepcopy(unbroken.state()))
    assert resumed.scaler.get_scale() == 2.0**19
    for trainer in (unbroken, resumed) * 5:
        trainer.run_epoch()
    assert not torch.equal(unbroken.network.head.weight, before)
    assert torch.equal(unbroken.network.head.weight, resumed.network.head.weight)


def test_float16_clips_the_true_gradient_and_not_the_scaled_one(monkeypatch):
    lengths = []
    for precision in (FLOAT32, FLOAT16):
        trainer = float16_trainer(monkeypatch, precision)
        trainer.scaler = torch.GradScaler("cpu", 256, enabled=precision == FLOAT16)
        trainer.training["gradient_clip"] = 0.1
        trainer.run_epoch()
        averages = [state["exp_avg"] for state in trainer.optimiser.state.values()]
        lengths.append(torch.nn.utils.get_total_norm(averages).item())
    assert lengths == pytest.approx([0.1 * (1 - 0.9)] * 2, rel=1e-3)


def test_float16_that_always_overflows_is_an_error_and_not_an_untrained_model(monkeypatch):
    trainer = float16_trainer(monkeypatch)
    trainer.scaler = torch.GradScaler("cpu", init_scale=1)
    trainer.network.head.weight.register_hook(lambda gradient: gradient * np.inf)
    with pytest.raises(UserError, match="precision: float32"):
        trainer.run_epoch()


def case_with(counts, others=0):
    """A case with so many pictures of each view, after other cases with one of each."""
    views = ["MLO", "CC", "US"][: len(counts)]
    names = views * others + list(np.repeat(views, counts))
    patients = [*np.arange(others).repeat(len(views)), *[-1] * sum(counts)]
    members = pd.DataFrame({"hospital": "h", "patient_id": patients, "case_id": "", "view": names})
    rows, owners = Cases(members, views).combinations()
    return rows[owners == others] - others * len(views)


@pytest.mark.parametrize(
    ("counts", "scored"),
    [((4, 8, 8), 256), ((30, 30, 30), 240), ((7, 2, 50), 250), ((300,), 300), ((2, 999), 999)],
)
def test_a_large_case_is_scored_a_bounded_number_of_times_with_every_picture(counts, scored):
    rows = case_with(counts)
    assert len(rows) == scored
    for uses in np.split(np.bincount(rows.ravel(), minlength=sum(counts)), np.cumsum(counts)[:-1]):
        assert uses.min() >= max(uses.max() - 1, 1)
    assert len(np.unique(rows, axis=0)) > 0.8 * scored
    assert np.array_equal(case_with(counts, others=3), rows)


def test_one_job_scores_a_cohort_with_several_runs(monkeypatch):
    jobs = [job(f"seed{seed}", seed, epochs=1) for seed in (1, 2)]
    for arguments in jobs:
        run.train(**arguments)
    runs = [(j["settings"], j["folder"] / "weights.safetensors", j["folder"] / "p") for j in jobs]
    monkeypatch.setattr(np, "load", load := mock.Mock(wraps=np.load))
    predict_cohort(runs, COMPUTE, 1, Path("members.parquet"), Path("cache.npy"))
    assert load.call_count == 1
    for folder in ("seed1", "seed2"):
        pd.testing.assert_frame_equal(
            pd.read_parquet(f"{folder}/p")[32:].reset_index(drop=True),
            pd.read_parquet(f"{folder}/predictions/development.parquet"),
        )


@pytest.mark.slow
def test_a_jobs_threads_sleep_while_they_wait(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY")
    monkeypatch.setenv("OMP_DISPLAY_ENV", "verbose")
    job_start = [sys.executable, "-c", "import lesionflow.pipeline.store, lesionflow.training.run"]
    settings = subprocess.run(job_start, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", settings)) == {"0"}


def test_training_samples_one_image_per_view_and_scoring_uses_them_all():
    members = pd.DataFrame(
        {
            "hospital": "h",
            "patient_id": list("aaaaabb"),
            "case_id": "",
            "view": ["US", "CC", "US", "CC", "US", "CC", "US"],
        }
    )
    cases, random = Cases(members, ["CC", "US"]), np.random.default_rng(0)
    assert {tuple(cases.sample(random)[0]) for _ in range(99)} == {
        (c, u) for c in (1, 3) for u in (0, 2, 4)
    }

    class Brightness(torch.nn.Module):
        def forward(self, images):
            return images.mean(dim=(2, 3))

    np.save(
        "cache.npy", np.arange(7, dtype=np.float16)[:, None, None] * np.ones((32, 32), np.float16)
    )
    scores = score(Brightness(), Pixels(Path("cache.npy"), CPU), cases, training(image_size=32))
    expected = np.mean([1 / (1 + np.exp(c - u)) for c in (1, 3) for u in (0, 2, 4)])
    np.testing.assert_allclose(scores[:, 1], [expected, 1 / (1 + np.exp(-1))])


def test_threads_follow_the_cores_that_really_exist(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1, 2, 3})
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE", "4(x2)")
    assert [usable_threads(2), usable_threads(8)] == [2, 4]
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE_PACK_GROUP_0", "16")
    assert usable_threads(4) == 1


def test_the_rate_falls_layer_by_layer_and_reaches_every_parameter():
    recipe = training("robust", image_size=28)
    network = build(
        {"model": "dinov2_small", "views": ["US"], "classes": CLASSES, "training": recipe}
    )
    optimiser = build_optimiser(network, recipe)
    set_rate(optimiser, 1.0)
    rates = {p: group["lr"] for group in optimiser.param_groups for p in group["params"]}
    assert rates.keys() == set(network.parameters())
    blocks = [rates[block.mlp.fc1.weight] for block in network.trunks["US"].blocks]
    assert np.divide(blocks[:-1], blocks[1:]) == pytest.approx(0.8)
    assert rates[network.head.weight] == 1


def test_mirrored_scoring_gives_a_picture_and_its_mirror_image_one_score():
    image = picture(0, (36, 36)) / 255
    settings = job(pixels=np.stack([image, image[:, ::-1]]))["settings"]
    torch.manual_seed(0)
    scoring = (
        build(settings),
        Pixels(Path("cache.npy"), CPU),
        Cases(pd.read_parquet("members.parquet"), ["US"]),
    )
    torch.nn.init.normal_(scoring[0].head.weight)
    plain, mirrored = (
        score(*scoring, settings["training"] | {"score_mirrored": m})[:, 1] for m in (False, True)
    )
    assert abs(plain[0] - plain[1]) > 1e-5
    assert mirrored == pytest.approx([plain.mean()] * 2, abs=1e-6)


def test_schedules():
    stepped = [learning_rate(training("mdl_iia"), epoch, 0, 5) for epoch in (0, 9, 10, 25)]
    assert stepped == pytest.approx([1e-3, 1e-3, 9e-4, 8.1e-4])
    cosine = [
        learning_rate(training("robust", learning_rate=1, epochs=10), e, s, 100)
        for e in range(10)
        for s in range(100)
    ]
    assert max(cosine[0], cosine[-1]) < 0.01
    assert np.argmax(cosine) == pytest.approx(100, abs=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "views", "size", "epochs"),
    [
        (TINY_MODEL, ["US"], 128, 8),
        ("timm:test_vit", ["US"], 96, 12),
        ("mdl_iia", ["CC", "US"], 96, 2),
    ],
)
def test_gradcam_heat_lies_on_the_lesion(model, views, size, epochs, monkeypatch):
    # ResNet-50's stages and widths, with one block in each.
    monkeypatch.setitem(MODELS, "mdl_iia", replace(MODELS["mdl_iia"], backbone="resnet14t"))
    random = np.random.default_rng(0)
    pixels = random.normal(0, 1, (60, len(views), size, size))
    lesions = np.zeros((60, size, size), bool)
    for case in range(1, 60, 2):
        y, x = random.integers(0, 3, 2) * size // 3
        lesions[case, y : y + size // 3, x : x + size // 3] = True
    pixels[:, -1] += 10 * lesions
    changes = {
        "image_size": size,
        "centre_crop": 1,
        "epochs": epochs,
        "learning_rate": 3e-4,
        "batch_size": 4,
    }
    arguments = job(
        model=model, views=views, pixels=pixels.reshape(-1, size, size), recipe="mdl_iia", **changes
    )
    run.train(**arguments)
    network = load_network(arguments["settings"], Path("run/weights.safetensors"), CPU)
    heat = heat_maps(network, torch.from_numpy(pixels[49::2]).float(), torch.ones(6, dtype=int))[
        :, -1
    ]
    assert heat[lesions[49::2]].mean() > 2 * heat[~lesions[49::2]].mean()
