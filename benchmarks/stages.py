"""Times every stage and command on a small and a large synthetic study."""

import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import chdir
from pathlib import Path

import pandas as pd

from common import cores, hardware, measure, print_row, write_pictures
from lesionflow.files import read_json, write_json
from lesionflow.pipeline.graph.cohorts import check_page
from lesionflow.pipeline.graph.explanations import explain
from lesionflow.pipeline.graph.hospitals import describe
from lesionflow.pipeline.graph.results import track
from lesionflow.pipeline.graph.runs import predict as score
from lesionflow.pipeline.graph.runs import train
from lesionflow.pipeline.jobs import Job
from lesionflow.pipeline.plan import Plan
from lesionflow.pipeline.snapshot import Snapshot

BIN = Path(sys.executable).parent
MODEL = "mobilenet_v3"
SIZES = (1000, 10_000)


def write_study(folder: Path, images: int) -> None:
    for seed, (name, count) in enumerate({"north": images * 4 // 5, "south": images // 5}.items()):
        paths = write_pictures(folder / name, count, 320, 240, seed * images)
        sheet = pd.DataFrame({"patient_id": range(count), "image": paths})
        sheet.assign(til=sheet.index % 20 + 2, device=sheet.index % 3).to_csv(
            folder / f"{name}.csv"
        )
    study = {
        "recipe": "til",
        "target": {"column": "til"},
        "development": ["north"],
        "external": ["south"],
        "models": [MODEL],
        "seeds": [1],
        "subgroups": ["device"],
        "training": {"epochs": 1, "image_size": 64, "pretrained": False},
    }
    hospitals = {name: {"sheet": f"{name}.csv"} for name in ("north", "south")}
    measure([str(BIN / "lesionflow"), "init", "."], folder)
    (folder / "config/config.yaml").write_text(
        json.dumps({"hospitals": hospitals, "studies": {"study": study}})
    )


def every_job(plan: Plan) -> Iterable[Job]:
    last = [
        train(plan, "study", MODEL, 1),
        score(plan, "study", "south"),
        *(stage(plan, "study") for stage in (check_page, explain)),
        *(describe(plan, hospital) for hospital in plan.config.hospitals),
        track(plan),
    ]
    return {name: job for end in last for name, job in end.ancestry().items()}.values()


def time_study(folder: Path) -> dict[str, list[tuple[float, float]]]:
    times = defaultdict(list)
    snakemake = [str(BIN / "snakemake"), "--cores", str(cores())]

    def timed(name: str, command: list[str]) -> str:
        elapsed, megabytes, output = measure(command, folder)
        times[name].append((elapsed, megabytes))
        return output

    timed("first dry run", [*snakemake, "--dry-run"])
    timed("snakemake check", [*snakemake, "check"])
    timed("snakemake, the rest", snakemake)
    assert "Nothing to be done" in timed("dry run, nothing to do", [*snakemake, "--dry-run"])
    (folder / "results/mlflow.db").unlink()
    with chdir(folder):
        plan = Plan(Snapshot.take(read_json(Path("config/config.yaml"))))
        plan.snapshot.write()
        for job in every_job(plan):
            arguments = job.file["arguments"] | {"is_forced": True}
            write_json(Path("job.json"), {**job.file, "arguments": arguments})
            command = [str(BIN / "lesionflow"), "job", "job.json", "--threads", str(cores())]
            timed(job.stage.rule, command)
    predict = [str(BIN / "lesionflow"), "predict", f"results/studies/study/models/{MODEL}"]
    timed("lesionflow predict, one image", [*predict, "south/0.png"])
    timed("lesionflow predict, a fifth of the images", [*predict, "south.csv"])
    return times


def main() -> None:
    results = []
    for images in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            write_study(Path(folder), images)
            results.append(time_study(Path(folder)))
    print(f"{hardware()}. Seconds over a stage's jobs (peak MB)\n")
    print_row("Stage", *(f"{images:,} images" for images in SIZES))
    for stage in results[0]:
        jobs = [result[stage] for result in results]
        print_row(
            stage, *(f"{sum(s for s, _ in j):.1f} ({max(m for _, m in j):.0f})" for j in jobs)
        )


if __name__ == "__main__":
    main()
