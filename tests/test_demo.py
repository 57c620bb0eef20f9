"""The demo's own settings, on its own synthetic phantoms."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from lesionflow import cli
from lesionflow.files import read_json
from support import ROOT, snakemake


def external(study, metric):
    return (
        pd.read_csv(f"results/studies/{study}/metrics.csv").query(f"metric == '{metric}'").iloc[0]
    )


@pytest.mark.slow
def test_the_demos_models_learn_and_fall_to_chance_on_shuffled_labels(tmp_path, capsys):
    config = yaml.safe_load((ROOT / "config/config.yaml").read_text())
    config["studies"]["synthetic_til"]["seeds"] = [1]
    subtype = "results/studies/synthetic_subtype"
    snakemake(
        tmp_path,
        config,
        "results/studies/synthetic_til/metrics.csv",
        f"{subtype}/report.html",
        f"{subtype}/models",
    )
    assert external("synthetic_til", "auc")["value"] > 0.9
    # One modality alone can reach 0.5 at most.
    assert external("synthetic_subtype", "accuracy")["ci_low"] > 0.5
    assert "synthetic phantoms" in Path(subtype, "report.html").read_text()
    assert read_json(Path(subtype, "evaluation.json"))["readers"]["synthetic_south"]["cases"] == 80

    south = "results/synthetic/synthetic_south"
    assert (
        cli.main(
            ["predict", f"{subtype}/models/mdl_iia", f"{south}/sheet.csv", "--output", "new.csv"]
        )
        == 0
    )
    both = pd.read_csv("new.csv").merge(
        pd.read_parquet(f"{subtype}/predictions.parquet").query("cohort != 'validation'"),
        on="patient_id",
    )
    assert both["p_Luminal B_x"].tolist() == pytest.approx(both["p_Luminal B_y"].tolist(), abs=1e-4)
    assert len(both) == 80
    pd.read_csv(f"{south}/sheet.csv").drop(columns="mask").to_csv(f"{south}/unmasked.csv")
    assert cli.main(["predict", f"{subtype}/models/mdl_iia", f"{south}/unmasked.csv"]) == 1
    assert "trained on lesion crops" in capsys.readouterr().err

    # With both hospitals shuffled, no direction that the model happens to learn can score.
    for seed, name in enumerate(config["hospitals"]):
        sheet = pd.read_csv(f"results/synthetic/{name}/sheet.csv").query("view == 'US'")
        sheet["til"] = np.random.default_rng(seed).permutation(sheet["til"].to_numpy())
        config["hospitals"][name] = {"sheet": f"results/synthetic/{name}/shuffled.csv"}
        sheet.to_csv(config["hospitals"][name]["sheet"], index=False)
    config["studies"] = {"shuffled": config["studies"]["synthetic_til"]}
    snakemake(tmp_path, config, "results/studies/shuffled/metrics.csv")
    assert 0.3 < external("shuffled", "auc")["value"] < 0.7
