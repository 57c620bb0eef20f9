"""The jobs that fill a study's store of runs and scores, and those that take from it.

Each imports its work late, so that the quick ones start quickly.
"""

import shutil
from pathlib import Path

from lesionflow.archive import FINISHED, UNFINISHED
from lesionflow.catalog import CASE
from lesionflow.errors import UserError
from lesionflow.files import (
    Json,
    copy,
    digest,
    file_hash,
    link,
    read_json,
    write_json,
    write_parquet,
)
from lesionflow.folders import walk
from lesionflow.pipeline.code import behaviour
from lesionflow.pipeline.identity import (
    SCORING,
    TRAINING,
    Recipe,
    finished_runs,
    identify,
    scores_path,
)
from lesionflow.pipeline.runner import receipt_path
from lesionflow.schema.runs import Identity, PartFingerprint, Run

TRACK = "mlflow"
RUN_FILES = ("weights.safetensors", "history.csv", "run.json", "predictions/development.parquet")


def cache_part(
    method: str,
    members: Path,
    decoded: list[Path],
    statistics: Path,
    cache: Path,
    fingerprint: Path,
) -> None:
    """Build a part's cache, and say what a network will see of it."""
    import pandas as pd

    from lesionflow.cohorts.normalisation import build_cache

    build_cache(method, members, decoded, statistics, cache)
    seen = pd.read_parquet(members, columns=[*CASE, "cohort", "label", "view"])
    write_json(
        fingerprint,
        PartFingerprint(
            members=digest(seen.to_numpy().tolist()),
            cache=file_hash(cache)[:16],
            statistics=digest(read_json(statistics)),
        ),
    )


def _identity(recipe: Recipe, fingerprint: Path, pretrained: Path | None) -> Identity:
    return identify(recipe, read_json(fingerprint), file_hash(pretrained) if pretrained else None)


def require_code(function: str, planned: str) -> None:
    if behaviour(function) != planned:
        raise UserError("lesionflow changed while this job waited. Run the same command again.")


def _require_whole(cache: Path, fingerprint: Path, cache_job: str) -> None:
    if not file_hash(cache).startswith(read_json(fingerprint)["cache"]):
        receipt_path(cache_job).unlink(missing_ok=True)
        from lesionflow.cache import DamagedArrayError

        raise DamagedArrayError(cache)


def _publish(folder: Path, target: Path) -> None:
    """The run that was there stays until its replacement is whole."""
    replaced = target.with_name(f".replaced.{target.name}")
    shutil.rmtree(replaced, ignore_errors=True)
    target.mkdir(parents=True, exist_ok=True)
    target.rename(replaced)
    folder.rename(target)
    shutil.rmtree(replaced)


def train_run(
    study: Path,
    recipe: Recipe,
    fingerprint: Path,
    pretrained: Path | None,
    compute: Json,
    threads: int,
    members: Path,
    cache: Path,
    statistics: Path,
    cache_job: str,
) -> None:
    require_code(TRAINING, recipe["code"])
    _require_whole(cache, fingerprint, cache_job)
    from lesionflow.training.run import train

    receipt_path(TRACK).unlink(missing_ok=True)  # MLflow should hear of it, however it ends
    identity = _identity(recipe, fingerprint, pretrained)
    folder, settings = study / UNFINISHED / identity["key"], recipe["settings"]
    train(settings, identity, compute, threads, members, cache, statistics, pretrained, folder)
    _publish(folder, study / FINISHED / identity["key"])


def link_run(
    study: Path, recipe: Recipe, fingerprint: Path, pretrained: Path | None, folder: Path
) -> None:
    """Make the finished run of this identity the study's current one for its model and seed."""
    key = _identity(recipe, fingerprint, pretrained)["key"]
    if not (found := finished_runs(study, key)):
        raise UserError("The pretrained weights or the stored runs changed meanwhile. Run again.")
    if found[0] != (run := study / FINISHED / key):
        borrowed = run.with_name(f".borrowed.{key}")
        for name in walk(str(found[0])):
            link(found[0] / name, borrowed / name)
        _publish(borrowed, run)
    if file_hash(run / RUN_FILES[0]) != read_json(run / "run.json")["weights"]:
        (run / "run.json").unlink()
        raise UserError(f"The weights in {run} are damaged. Run again, to train them anew.")
    for name in RUN_FILES:  # copies, as someone may save over one
        copy(run / name, folder / name)


def _scores(study: Path, run: Run, code: str, fingerprint: Path) -> Path:
    folder = study / FINISHED / run["key"]
    return scores_path(folder, run["weights"], code, fingerprint.stem, read_json(fingerprint))


def score_runs(
    study: Path,
    code: str,
    compute: Json,
    threads: int,
    records: list[Path],
    members: Path,
    cache: Path,
    fingerprint: Path,
    cache_job: str,
    is_forced: bool,
) -> None:
    """Score one cohort with each run that has not scored it."""
    require_code(SCORING, code)
    _require_whole(cache, fingerprint, cache_job)
    from lesionflow.training.scoring import predict_cohort

    wanted = []
    for record in records:
        run: Run = read_json(record)
        scores = _scores(study, run, code, fingerprint)
        if is_forced or not scores.exists():
            wanted.append((run["settings"], record.with_name(RUN_FILES[0]), scores))
    predict_cohort(wanted, compute, threads, members, cache)


def gather_scores(
    study: Path,
    code: str,
    records: list[Path],
    development: list[Path],
    fingerprints: list[Path],
    predictions: Path,
    clinical: list[Path],
) -> None:
    """Join the predictions of every run and cohort. `clinical` has what clinical models need."""
    import pandas as pd

    runs = list(map(read_json, records))
    external = [_scores(study, run, code, part) for part in fingerprints for run in runs]
    table = pd.concat(map(pd.read_parquet, [*development, *external]))
    if clinical:
        from lesionflow.evaluation.predictions import clinical_rows

        table = pd.concat([table, clinical_rows(table, runs[0]["settings"]["classes"], *clinical)])
    write_parquet(predictions, table)
