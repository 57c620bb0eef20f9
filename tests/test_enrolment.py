"""The flow diagram's numbers, and the learning curve's subsets."""

from pathlib import Path

import pandas as pd

from lesionflow.archive import with_folds
from lesionflow.pipeline.graph.cohorts import admit, cohorts, part_job, split
from lesionflow.pipeline.graph.results import evaluate, report
from lesionflow.pipeline.graph.runs import train
from lesionflow.pipeline.keeping import keep
from lesionflow.pipeline.runner import execute
from support import STUDY, TINY_MODEL, Cohorts, config_for, hospital, picture, save, unchecked_plan


def test_enrolment_adds_up_and_a_lost_picture_excludes_no_one(capsys):
    north = hospital("n", 12).assign(side="L", view="US")
    north.loc[0, "diagnosis"] = ""
    extras = [
        north.iloc[[1]].assign(image="absent.png"),  # a second picture of a case that stays
        north.iloc[[2]].assign(image=save(picture(50), "a.png"), side=""),
        north.iloc[[3]].assign(image=save(picture(51), "b.png"), side="R", view="CC"),
        north.iloc[[4]].assign(image=save(picture(52), "c.png"), side="R", diagnosis=""),
        north.iloc[[5]].assign(image=save(picture(53), "d.png"), side="R"),
        north.iloc[[6]].assign(image=save(picture(54), "e.png"), patient_id=""),
    ]
    south = hospital("s", 6, 100)
    south.loc[0, "image"] = north.loc[8, "image"]
    south = pd.concat([south.iloc[[0]].assign(image="absent.png"), south])
    sheets = {"north": pd.concat([north, *extras]), "south": south}
    audit = Cohorts(config_for(sheets, {"bad_images": "exclude"})).audit
    first, second = audit["enrolment"]
    assert first["assessed"] == {"patients": 12, "cases": 14}
    assert first["excluded"] == [{"reason": "no label", "patients": 1, "cases": 2}]
    assert [sum(c[unit] for c in first["cohorts"]) for unit in ("patients", "cases")] == [11, 12]
    assert (first["images_left_out"], first["unattributed"]) == (3, 1)
    assert [row["reason"] for row in second["excluded"]] == [
        "duplicate of a picture in another cohort"
    ]
    assert second["cohorts"] == [
        {"cohort": "south", "patients": 5, "cases": 5, "classes": {"benign": 2, "malignant": 3}}
    ]
    assert sum(row["cases"] for row in audit["flow"]) == 14 + 6
    assert "\nPrecision: study, south, for malignant: " in capsys.readouterr().out


def test_a_learning_curve_thins_training_and_nothing_else():
    north, south = hospital("n", 32), hospital("s", 6, 100)
    raw = config_for(
        {"north": north, "south": south}, learning_curve=[0.5, 1, 0.25], split={"test": 0.25}
    )
    whole, plan, subsets = Cohorts(raw).cases, unchecked_plan(raw), []
    plan.snapshot.write()
    for name in plan.subsets("study"):
        for job in (split(plan, name), cohorts(plan, name)):
            execute(job.file)
        subsets.append(pd.read_parquet(job["cohorts"].path))
    smaller, larger = subsets
    trained = [cases.query("cohort == 'train'") for cases in (smaller, larger, whole)]
    assert [list(cases["label"].value_counts()) for cases in trained] == [[3, 3], [5, 5], [9, 9]]
    first, second, third = (set(cases["patient_id"]) for cases in trained)
    assert first < second < third
    others = [
        cases.query("cohort != 'train'").values.tolist() for cases in (smaller, larger, whole)
    ]
    assert others[0] == others[1] == others[2]


def test_subsets_are_sealed_and_kept_and_are_no_folds():
    sheets = {"north": hospital("n", 2), "south": hospital("s", 2)}
    plan = unchecked_plan(config_for(sheets, learning_curve=0.5, cross_validation={"folds": 2}))
    subset = "study.share0.5"
    assert list(plan.studies) == ["study", "study.fold1", "study.fold2", subset]
    given = evaluate(plan, "study").file["arguments"]
    assert [Path(path).parent.name for path in given["folds"]] == ["study.fold1", "study.fold2"]
    assert given["subsets"] == [f"results/studies/{subset}/predictions.parquet"]
    assert part_job(plan, subset, "external.south").name == admit(plan, "study", "south").name
    ancestors = train(plan, subset, TINY_MODEL, 1).ancestry().values()
    assert "south" not in str([job.file for job in ancestors])
    assert subset in report(plan, "study").file["arguments"]["runs"][-1]

    for name in [*plan.studies, "study2"]:
        STUDY.with_name(name).mkdir(parents=True)
        (STUDY.with_name(name) / "selection.csv").write_text(name)
    keep(STUDY, with_folds(STUDY)[1:], {"number": 1}, "")
    kept = (STUDY / "versions/1").glob("*/*/selection.csv")
    assert sorted((path.parts[-3], path.read_text()) for path in kept) == [
        ("folds", "study.fold1"),
        ("folds", "study.fold2"),
        ("learning-curve", subset),
    ]
