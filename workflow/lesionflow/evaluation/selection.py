"""Chooses each model's median seed, on internal validation alone."""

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


def selected_seeds(selection: Path) -> dict[str, int]:
    chosen = pd.read_csv(selection).query("selected")
    return dict(zip(chosen["model"], chosen["seed"].tolist(), strict=True))


def headline_model(selection: Path, primary: str | None) -> str:
    chosen = pd.read_csv(selection).query("selected")
    return primary or str(chosen.loc[chosen["score"].idxmax(), "model"])


def headline_ties(selection: Path, primary: str | None) -> list[str]:
    """The models that lost the headline only by coming later in the config."""
    chosen = pd.read_csv(selection).query("selected")
    best = chosen.loc[chosen["score"] == chosen["score"].max(), "model"]
    return [] if primary else list(best[1:])


def select_runs(runs: list[Path], selection: Path) -> None:
    """Mark each model's run with the median validation score."""
    records: list[Run] = [read_json(path) for path in runs]
    table = pd.DataFrame(
        [(r["settings"]["model"], r["settings"]["seed"], r["epoch"], r["score"]) for r in records],
        columns=["model", "seed", "epoch", "score"],
    )
    write_csv(selection, mark_median(table))
