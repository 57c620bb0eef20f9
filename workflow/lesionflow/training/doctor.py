"""`snakemake doctor`: tries each model where it would train. The report identifies no one."""

import math
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TypedDict

import torch

from lesionflow import __version__
from lesionflow.errors import UserError
from lesionflow.files import Json, digest, write_text
from lesionflow.schema.runs import RunSettings
from lesionflow.training.agreement import Disagreement, disagreement
from lesionflow.training.cards import visible_cards
from lesionflow.training.cases import Pixels
from lesionflow.training.diagnosis import equipment, first_line
from lesionflow.training.hardware import describe, prepare
from lesionflow.training.synthetic import is_finder, write_noise
from lesionflow.training.trial import Trial, cases_needed, largest_trial

GIB = 2**30
PROBLEM = "PROBLEM: "


class Workload(TypedDict):
    """One model of one study. The counts are of cases, for one run."""

    study: str
    settings: RunSettings
    training: int
    validation: int
    scored: int  # in the test and external cohorts
    runs: int
    shares: list[float]  # of the training cases, for each of the learning curve's runs


Findings = tuple[Trial | None, Disagreement | None]


def examine(runs: list[Workload], compute: Json, threads: int, report: Path) -> bool:
    """Print and write the report, and say whether all is well.

    A problem is no error: Snakemake would delete the report, and queue the job again.
    """
    lines = []
    for line in _report(runs, compute, threads):
        print(line, flush=True)  # at once, since the kernel may end a job that takes too much
        lines.append(line)
    healthy = not any(PROBLEM in line for line in lines)
    verdict = "No problem found." if healthy else "Mend each problem above before you train."
    print(f"\n{verdict}")
    write_text(report, "\n".join([*lines, "", verdict, ""]))
    return healthy


def _report(runs: list[Workload], compute: Json, threads: int) -> Iterator[str]:
    yield f"lesionflow {__version__} doctor, on synthetic pictures and random weights"
    try:
        # With `cpu_fallback`, training would go on, but a refusal is still what the user must hear.
        device = prepare(compute | {"cpu_fallback": False}, threads)
    except UserError as error:
        yield f"{PROBLEM}{error}"
        if compute["device"] == "cuda" or not compute["cpu_fallback"]:
            return
        device = prepare(compute | {"device": "cpu"}, threads)
    yield from _machine(device)
    known: dict[str, Findings] = {}
    for number, study in enumerate(dict.fromkeys(run["study"] for run in runs), 1):
        yield f"\nStudy {number}"
        seconds = 0.0
        for run in runs:
            if run["study"] == study:
                seconds += yield from _model(run, device, known)
        if math.isfinite(seconds):
            yield f"  Whole study: about {_duration(seconds)}, one job after another"
    yield "\nTimes leave out queueing, start-up, and reading and cropping images."
    yield "They count one picture per view."


def _machine(device: torch.device) -> list[str]:
    if device.type != "cuda":
        return [
            f"No GPU is used, so there is none to check: {describe(device)}",
            f"Build: torch {torch.__version__}",
        ]
    card = next((card for card in visible_cards() if card.index == device.index), None)
    free, total = torch.cuda.mem_get_info(device)
    return [*equipment(card), f"GPU memory: {free / GIB:.1f} of {total / GIB:.1f} GiB free"]


def _try_out(run: Workload, device: torch.device) -> Findings:
    settings = run["settings"]
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "noise.npy")
        write_noise(cache, settings, cases_needed(settings, device))
        pixels = Pixels(cache, device)
        trial = largest_trial(settings, pixels, run["training"] + run["validation"])
        is_compared = trial and device.type == "cuda" and not is_finder(settings)
        return trial, disagreement(settings, pixels) if is_compared else None


def _model(
    run: Workload, device: torch.device, known: dict[str, Findings]
) -> Generator[str, None, float]:
    """Yield a model's lines, and return the seconds of all its runs: NaN if it cannot run."""
    settings, training = run["settings"], run["settings"]["training"]
    seen = "the finder" if is_finder(settings) else " + ".join(settings["views"])
    yield (
        f"  {settings['model']}: {seen} at {training['image_size']} px, "
        f"in batches of {training['batch_size']}"
    )
    section = "finder.training" if is_finder(settings) else "training"
    key = digest({**settings, "seed": None})
    try:
        trial, apart = known[key] = known.get(key) or _try_out(run, device)
    except Exception as error:  # whatever it is, the other models still deserve their turn
        yield f"    {PROBLEM}it failed with {type(error).__name__}: {first_line(error)}"
        return math.nan
    if not trial:
        yield f"    {PROBLEM}no batch fits in memory. Lower `{section}.image_size`."
        return math.nan
    if trial.batch_size < training["batch_size"]:
        yield (
            f"    {PROBLEM}that does not fit in memory. `{section}.batch_size: {trial.batch_size}` "
            "does, and gives the figures below."
        )
    yield (
        f"    {trial.precision}: {trial.step:.3f} s a step, "
        f"peak memory {trial.peak_bytes / GIB:.1f} GiB"
    )
    if apart:
        yield (
            f"    {'' if apart.is_rounding else PROBLEM}in float32, scores lie {apart.scores:.0e} "
            f"and gradients {apart.gradients:.2%} from the CPU's, which is "
            + ("rounding" if apart.is_rounding else "too far. Try another card, and report this.")
        )
    seconds = _run_seconds(run, trial)
    yield f"    Runs: {run['runs']}; epochs: {training['epochs']}; about {_duration(seconds)} a run"
    shorter = sum(_run_seconds(run, trial, share) for share in run["shares"])
    if run["shares"]:
        yield f"    Learning curve: {len(run['shares'])} more, about {_duration(shorter)} together"
    return seconds * run["runs"] + shorter


def _run_seconds(run: Workload, trial: Trial, share: float = 1) -> float:
    epoch = share * run["training"] * trial.step + run["validation"] * trial.validation
    final = (run["validation"] + run["scored"]) * trial.scoring
    return float(run["settings"]["training"]["epochs"] * epoch + final) / trial.batch_size


def _duration(seconds: float) -> str:
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
