"""Times a small study from command to report, and each command on many images, all synthetic."""

import argparse
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import pandas as pd

from common import cores, hardware, measure, print_row, write_pictures
from lesionflow.files import Json, read_json

BIN = Path(sys.executable).parent
LESIONFLOW, SNAKEMAKE = str(BIN / "lesionflow"), [str(BIN / "snakemake"), "--cores", str(cores())]
CHECKOUT = Path(__file__).resolve().parents[1]
TINY_MODEL, TINY_PICTURE, TINY_INPUT = "timm:test_resnet", (64, 48), 32


def write_study(folder: Path, counts: list[int], picture: tuple[int, int], **keys: object) -> Json:
    """Write hospitals of these sizes, and return a config. All but the first are external."""
    names = ["north", "south", "east"][: len(counts)]
    for seed, (name, count) in enumerate(zip(names, counts, strict=True)):
        paths = write_pictures(folder / name, count, *picture, seed * sum(counts))
        sheet = pd.DataFrame({"patient_id": [f"{name}{k}" for k in range(count)], "image": paths})
        sheet = sheet.assign(til=sheet.index % 20 + 2, device=sheet.index % 3)
        sheet.to_csv(folder / f"{name}.csv", index=False)
    study = {"recipe": "til", "target": {"column": "til"}, "subgroups": ["device"], **keys}
    return {
        "hospitals": {name: {"sheet": str(folder / f"{name}.csv")} for name in names},
        "studies": {"study": study | {"development": names[:1], "external": names[1:]}},
    }


def time_small_study(folder: Path, checkouts: list[Path], repeats: int) -> None:
    print("\n90 + 40 + 40 images, five seeds of mobilenet_v3, 2 epochs at 64 px\n")
    training = {"epochs": 2, "image_size": 64, "pretrained": False}
    keys = {"models": ["mobilenet_v3"], "seeds": [1, 2, 3, 4, 5], "training": training}
    config = folder / "config.yaml"
    config.write_text(json.dumps(write_study(folder, [90, 40, 40], (320, 240), **keys)))

    def seconds_with(checkout: Path) -> float:
        command = ["env", f"PYTHONPATH={checkout / 'workflow'}", *SNAKEMAKE]
        command += ["--snakefile", str(checkout / "Snakefile"), "--configfile", str(config)]
        with tempfile.TemporaryDirectory() as empty:
            return measure(command, Path(empty))[0]

    print_row("Seconds", *checkouts)
    rows = []
    for repeat in range(1, repeats + 1):  # in turn, so that a busy spell falls on all alike
        rows.append(list(map(seconds_with, checkouts)))
        print_row(f"Run {repeat}", *rows[-1])
    columns = list(zip(*rows, strict=True))
    medians = [statistics.median(column) for column in columns]
    print_row("Median", *medians)
    print_row("Range", *(f"{min(column):.2f} to {max(column):.2f}" for column in columns))
    print_row("Against the first", *(f"{median / medians[0]:.2f}" for median in medians))


def seconds_by_rule(folder: Path) -> dict[str, float]:
    """From Snakemake's own records, of which a job has one for each output."""
    files = filter(Path.is_file, (folder / ".snakemake/metadata").rglob("*"))
    jobs = {record["job_hash"]: record for record in map(read_json, files)}
    totals: dict[str, float] = defaultdict(float)
    for job in sorted(jobs.values(), key=lambda job: job["starttime"]):
        totals[job["rule"]] += job["endtime"] - job["starttime"]
    return totals


def time_commands(folder: Path, images: int) -> None:
    print(f"\n{images:,} tiny images {TINY_PICTURE}, one epoch of a tiny network\n")
    training = {"epochs": 1, "image_size": TINY_INPUT, "batch_size": 64, "pretrained": False}
    keys = {"models": [TINY_MODEL], "seeds": [1], "training": training}
    config = write_study(folder, [images * 4 // 5, images // 5], TINY_PICTURE, **keys)

    def timed(name: str, *command: str) -> str:
        elapsed, megabytes, output = measure(list(command), folder)
        print_row(name, elapsed, round(megabytes))
        return output

    print_row("Command", "Seconds", "Peak MB")
    timed("lesionflow init", LESIONFLOW, "init", ".")
    timed("lesionflow init --sheet", LESIONFLOW, "init", "draft", "--sheet", "north.csv")
    (folder / "config/config.yaml").write_text(json.dumps(config))
    timed("first dry run", *SNAKEMAKE, "--dry-run")
    timed("snakemake check", *SNAKEMAKE, "check")
    timed("snakemake, the rest", *SNAKEMAKE)
    assert "Nothing to be done" in timed("dry run, nothing to do", *SNAKEMAKE, "--dry-run")
    timed("lesionflow versions", LESIONFLOW, "versions")
    model = f"results/studies/study/models/{TINY_MODEL}"
    timed("lesionflow predict, one image", LESIONFLOW, "predict", model, "south/0.png")
    timed("lesionflow predict, a fifth of the images", LESIONFLOW, "predict", model, "south.csv")
    given = [model, "south.csv", "--output", "far"]
    timed("lesionflow validate, a fifth of the images", LESIONFLOW, "validate", *given)
    print()
    print_row("Rule", "Seconds over its jobs")
    for rule, seconds in seconds_by_rule(folder).items():
        print_row(rule, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="of the small study; 0 skips it")
    parser.add_argument("--against", type=Path, help="another checkout, to run the small study too")
    parser.add_argument("--images", type=int, default=5000, help="for the commands; 0 skips them")
    given = parser.parse_args()
    print(hardware())
    if given.repeats:
        others = [given.against.resolve()] if given.against else []
        with tempfile.TemporaryDirectory() as folder:
            time_small_study(Path(folder), [CHECKOUT, *others], given.repeats)
    if given.images:
        with tempfile.TemporaryDirectory() as folder:
            time_commands(Path(folder), given.images)


if __name__ == "__main__":
    main()
