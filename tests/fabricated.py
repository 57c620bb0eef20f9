"""A study whose scores are made up, taken through the real `tune` and `evaluate`."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from lesionflow.config.jobs import Description, Tuning
from lesionflow.config.root import load
from lesionflow.evaluation.selection import select_runs
from lesionflow.evaluation.study import evaluate_study
from lesionflow.evaluation.tuning import tune_models
from lesionflow.files import read_json, write_json
from lesionflow.report.facts import Facts
from lesionflow.sources import Sources
from support import Cohorts


def _run(cases, classes, model, seed, random):
    truth = np.eye(len(classes))[cases["label"].map(classes.index)]
    probabilities = softmax(1.5 * truth + random.normal(size=truth.shape), axis=1)
    scores = {f"p_{name}": probabilities[:, k] for k, name in enumerate(classes)}
    score = random.uniform(0.7, 0.9)
    parts = ("train", "validation")
    epoch = {f"{part}_{key}": score for part in parts for key in ("loss", "auc", "f1")}
    record = {
        "settings": {"model": model, "seed": seed},
        "score": score,
        "history": [epoch | {"epoch": 1}],
        "versions": dict.fromkeys(["torch", "timm", "lesionflow"], "1"),
        **dict.fromkeys(["epoch", "first_kept_epoch"], 1),
        **dict.fromkeys(["weights", "hardware", "precision"], "float32"),
    }
    write_json(path := Path(f"{model}{seed}.json"), record)
    return path, cases.assign(model=model, seed=seed, **scores)


def fabricate(raw):
    """The facts of the config's study. Its files go into the working directory."""
    cohorts, config, random = Cohorts(raw), load(raw), np.random.default_rng(0)
    study, scored = config.studies["study"], cohorts.cases.query("cohort != 'train'")
    runs, tables = zip(
        *(
            _run(scored, study.target.names, m, s, random)
            for m in study.models
            for s in study.seeds
        ),
        strict=True,
    )
    scores, selection, tuning, metrics, evaluation = map(
        Path, ["scores.parquet", "selection.csv", "tuning.json", "metrics.csv", "evaluation.json"]
    )
    pd.concat(tables).to_parquet(scores)
    select_runs(runs, selection)
    rows = cohorts.folder / "parts/development/rows.parquet"
    tune_models(Tuning.of(config, study), Sources(), rows, [scores], selection, tuning)
    given = [cohorts.folder / "private/cases.parquet", selection, scores, tuning, runs]
    description = Description.of(config, "study", study)
    evaluate_study(description, Sources(), *given, [], [], [], [], [], metrics, evaluation)
    return Facts(study, read_json(evaluation), cohorts.audit)
