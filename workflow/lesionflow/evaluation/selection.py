"""Chooses the runs that are reported, on internal validation alone."""

from pathlib import Path

import pandas as pd

from lesionflow.files import read_json, write_csv
from lesionflow.schema.runs import Run


def mark_median(runs: pd.DataFrame) -> pd.DataFrame:
    """Of an even number take the lower middle score, and of equal scores the lowest seed."""
    median = runs.groupby("model")["score"].transform(
        lambda s: s.quantile(0.5, interpolation="lower")
    )
    chosen = runs[runs["score"] == median].groupby("model")["seed"].idxmin()
    return runs.assign(selected=runs.index.isin(chosen))


def _selected(selection: Path) -> pd.DataFrame:
    return pd.read_csv(selection).query("selected")


def selected_seeds(selection: Path) -> dict[str, list[int]]:
    """A model's reported score is the mean over these: its median seed, or all of an ensemble."""
    chosen = _selected(selection).groupby("model", sort=False)["seed"]
    return {str(model): sorted(seeds.tolist()) for model, seeds in chosen}


def _scores(selection: Path) -> pd.Series:
    return _selected(selection).groupby("model", sort=False)["score"].mean()


def headline_model(selection: Path, primary: str | None) -> str:
    return primary or str(_scores(selection).idxmax())


def headline_ties(selection: Path, primary: str | None) -> list[str]:
    """The models that lost the headline only by coming later in the config."""
    scores = _scores(selection)
    return [] if primary else list(scores.index[scores == scores.max()][1:])


def select_runs(runs: list[Path], selection: Path, is_ensemble: bool = False) -> None:
    """Mark each model's run with the median validation score, or every run of an ensemble."""
    records: list[Run] = [read_json(path) for path in runs]
    table = pd.DataFrame(
        [(r["settings"]["model"], r["settings"]["seed"], r["epoch"], r["score"]) for r in records],
        columns=["model", "seed", "epoch", "score"],
    )
    write_csv(selection, table.assign(selected=True) if is_ensemble else mark_median(table))
