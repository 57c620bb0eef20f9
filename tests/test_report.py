"""The report and the manuscript, from fabricated scores: true sentences, and nothing cut off."""

import contextlib
import copy
import io
import json
import os
import re
import shutil
from dataclasses import replace
from html import unescape
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import docx
import numpy as np
import pandas as pd
import pytest
from matplotlib.font_manager import findfont
from PIL import Image

from conftest import HOSTILE
from fabricated import fabricate
from lesionflow.config.recipes import overlay
from lesionflow.config.study import Study
from lesionflow.report import fonts
from lesionflow.report.blocks import Heading, Paragraph, Picture, Table, numbered
from lesionflow.report.canvas import FigureFolder
from lesionflow.report.figures import confusion
from lesionflow.report.findings import named_warnings
from lesionflow.report.flow import flow_diagram
from lesionflow.report.html import data_url, render
from lesionflow.report.manuscript import write_manuscript
from lesionflow.report.names import Names
from lesionflow.report.page import report_blocks
from lesionflow.report.sections.added_value import _finding
from lesionflow.report.sections.analysis import analysis_methods
from lesionflow.report.sections.cases import _characteristics, leakage_audit
from lesionflow.report.sections.checklists import checklists
from lesionflow.report.sections.data_check import exclusions, expected_precision
from lesionflow.report.sections.heterogeneity import _interactions, hospitals, subgroups
from lesionflow.report.sections.methods import data_methods, training_methods
from lesionflow.report.sections.performance import _calibration_in
from lesionflow.report.sections.readers import _aucs, verdict
from lesionflow.report.sections.summary import opening, summary
from lesionflow.report.sections.training import training_caption
from lesionflow.report.wording import CORRECTED, TO_AUTHORS, p_in_prose, pick, plainly
from support import config_for, hospital, run

CHINESE = "北京协和医院"
LONG = "Ultrasound system of the breast clinic, with the linear probe number "
VERSION = {
    "number": 4,
    "date": "2027-03-01T10:00:00+01:00",
    "fingerprints": {"data": "da" * 32, "weights": "e1" * 32},
    "times_scored": {"south": 1, "far_east": 1},
}
MODELS = ["resnet50", "densenet121_cbam"]


def needs(is_there, what):
    if not is_there and not os.environ.get("CI"):
        pytest.skip(f"{what} is not installed")


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("fabricated")):
        sizes = {"north": 41, "south": 24, "far_east": 12}
        sheets = {n: hospital(n, size, 100 * size) for n, size in sizes.items()}
        for sheet in sheets.values():
            sheet["til"] = np.where(sheet.index % 2, "40", "5")
            sheet["age"] = np.random.default_rng(0).integers(30, 80, len(sheet))
            sheet["device"] = np.where(sheet.index % 4 < 2, LONG + "1", LONG + "2")
        sheets["north"].loc[40, "til"] = ""
        grades = np.random.default_rng(0).choice(["3", "4a", "4b", "5"], (2, 24))
        sheets["south"][["patient_id"]].assign(a=grades[0], b=grades[1]).to_csv(
            "r.csv", index=False
        )
        readers = {"sheet": "r.csv", "hospital": "south", "calls": ["a", "b"]}
        facts = fabricate(
            config_for(
                sheets,
                target={"column": "til"},
                models=MODELS,
                seeds=[1, 2],
                covariates=["age"],
                subgroups=["device"],
                readers=readers | {"grades": ["3", "4a", "4b", "5"], "positive_from": "4b"},
                evaluation={"resamples": 100, "youden": True},
                primary="resnet50",
                names={"far_east": CHINESE, "a": HOSTILE + "\x07", "b": "W" * 90},
            )
        )
    facts.results["learning_curve"] = [
        {"model": "resnet50", "cohort": cohort, "share": share, "patients": int(30 * share)}
        | {"value": auc, "ci_low": auc - 0.1, "ci_high": auc + 0.1, "seeds": [auc, auc + 0.02]}
        for cohort in ("validation", "south", "far_east")
        for share, auc in [(0.5, 0.7), (1, 0.8)]
    ]
    return facts


@pytest.fixture(scope="module")
def blocks(facts, tmp_path_factory):
    png = tmp_path_factory.mktemp("figures") / "wide.png"
    Image.new("L", (2000, 500)).save(png)
    url = data_url(png.read_bytes(), "png")
    # Saving figures takes most of a report's time, and the finished study's report does that.
    folder = SimpleNamespace(save=lambda name, caption, _: Picture(name, caption, url, png))
    return report_blocks(facts, VERSION, folder)


def altered(facts, study=None, audit=None, **results):
    settings = Study.model_validate(overlay(facts.study.model_dump(), study or {}))
    results = copy.deepcopy(facts.results) | results
    return replace(facts, study=settings, results=results, audit=facts.audit | (audit or {}))


def prose(blocks):
    return " ".join(block.text for block in blocks if isinstance(block, Paragraph))


def methods(facts):
    return prose(data_methods(facts) + training_methods(facts) + analysis_methods(facts))


def test_the_opening_says_what_is_predicted_in_whom_and_how_well(facts):
    auc = facts.metric("south")
    assert opening(facts).startswith(
        "A neural network, ResNet-50, was developed to predict high TIL (above 10%) from "
        "ultrasound, on 40 cases of 40 patients from North. In the external cohort South "
        f"(24 cases), ResNet-50 had an AUC of {auc['value']:.3f} (95% CI {auc['ci_low']:.3f} to "
    )
    assert f"cohort {CHINESE} (12 cases)" in opening(facts)
    internal = opening(altered(facts, cohorts=["validation"]))
    assert internal.startswith("There is no independent") and internal.endswith("optimistic.")
    assert "patients" not in opening(altered(facts, audit={"split_by_image": True}))


@pytest.mark.parametrize(
    ("words", "with_it", "without_it"),
    [
        (
            "A temperature",
            {"tuned": {"resnet50": {"temperature": 2.0}}},
            {"tuned": {"resnet50": {"temperature": None}}},
        ),
        ("because it had the highest", {"study": {"primary": None}}, {}),
        ("headline model", {}, {"study": {"primary": None, "models": ["resnet50"]}}),
        ("tied with MDL-IIA", {"study": {"primary": None}, "headline_tied_with": ["mdl_iia"]}, {}),
        ("lower of the middle two", {}, {"study": {"seeds": [1, 2, 3]}}),
        ("An ensemble", {}, {"study": {"seeds": [1]}}),
        ("2 sets of reads covered 24 cases of the external cohort South", {}, {"readers": {}}),
        (
            "counted as high from grade 4b up",
            {},
            {"study": {"readers": {"grades": [], "positive_from": None}}},
        ),
        ("Youden", {}, {"study": {"evaluation": {"youden": False}}}),
        ("ridge logistic regression on age", {}, {"clinical": None}),
        ("random-effects", {}, {"pooled": {}}),
        ("test of interaction", {}, {"interactions": []}),
        ("same rules on 50% of the training", {}, {"learning_curve": []}),
        (
            "rate was multiplied",
            {"study": {"training": {"schedule": "step", "epochs": 99}}},
            {"study": {"training": {"schedule": "step"}}},
        ),
        ("Inclusion criteria", {"audit": {"inclusion_criteria": True}}, {}),
        ("External data", {}, {"study": {"external": [], "readers": None}}),
    ],
)
def test_the_methods_describe_only_what_ran(facts, words, with_it, without_it):
    assert words in methods(altered(facts, **with_it))
    assert words not in methods(altered(facts, **without_it))


def test_a_tie_between_seeds_is_told(facts):
    tied = altered(facts)
    tied.selected_runs[0].update(seed=1, tied_with=[2])
    assert "For ResNet-50, seeds 1 and 2 tied on that score" in methods(tied)
    assert "tied on" not in methods(facts)


def test_the_training_figure_explains_a_score_that_differs_from_the_tables(facts):
    rounded = altered(facts)
    rounded.selected_runs[0].update(score=0.559, history_precision="bfloat16")
    rounded.selected_runs[0]["history"][0]["validation_auc"] = 0.584
    assert re.search("0.584 at the kept epoch.*0.559.*bfloat16", training_caption(rounded))
    assert "kept epoch" not in training_caption(facts)


@pytest.mark.parametrize(
    ("outcome", "leaders", "words"),
    [
        (
            "model_better",
            ["model", "unclear"],
            "ResNet-50 did better than the readers' panel, with higher sensitivity",
        ),
        (
            "reader_better",
            ["reader", "reader"],
            "the readers' panel did better than ResNet-50, with higher sensitivity and specificity",
        ),
        (
            "mixed",
            ["reader", "model"],
            "the result was mixed: ResNet-50 had higher specificity "
            "and the readers' panel had higher sensitivity",
        ),
        (
            "mixed",
            ["unclear", "model"],
            "the result was mixed: ResNet-50 had higher specificity, "
            "but a lower estimate on the other measure",
        ),
        (
            "cannot_tell",
            ["unclear", "unclear"],
            "the data cannot tell whether ResNet-50 or the readers' panel did better",
        ),
    ],
)
def test_one_sentence_says_who_did_better(facts, outcome, leaders, words):
    found = {"model": "resnet50", "reader": "panel", "outcome": outcome}
    found["leaders"] = dict(zip(["sensitivity", "specificity"], leaders, strict=True))
    assert verdict(facts, facts.results["readers"]["south"] | {"verdicts": [found]}) == words


@pytest.mark.parametrize(
    ("difference", "p", "words"),
    [(0.1, 0.01, "raised"), (-0.1, 0.01, "lowered"), (0.1, 0.05, "cannot tell")],
)
def test_added_value_is_claimed_only_when_shown(facts, difference, p, words):
    row = facts.results["clinical"]["added_value"][0] | {"difference": difference, "p": p}
    alone = facts.metric("south", model="clinical only")["value"]
    assert re.search(f"{words}.* {alone:.3f} for the clinical model", _finding(facts, row))


def test_rounding_never_hides_that_a_p_value_is_under_the_limit():
    assert list(map(p_in_prose, [0.0004, 0.0497, 0.05])) == ["p < 0.001", "p = 0.0497", "p = 0.050"]


@pytest.mark.parametrize("times", [1, 3])
def test_the_summary_gives_the_version_and_the_uses_of_each_cohort(facts, times):
    text = prose(summary(facts, VERSION | {"times_scored": {"south": times, "far_east": 1}}))
    assert f"Version 4, 2027-03-01. Fingerprint of the data: {'da' * 8}; of the weights: e1" in text
    assert f"South has been scored in {times if times > 1 else 'no other'} " in text
    assert ("stops being independent" in text) == (times > 1)


def test_the_results_hold_what_a_reviewer_asks_for(facts, blocks):
    text, pooled = prose(blocks), facts.results["pooled"]["resnet50"]
    assert "Of 41 cases assessed from North, 1 was excluded, leaving 30 in the training" in text
    assert f"mean AUC of ResNet-50 was {pooled['value']:.3f}" in text
    assert "0.700 (95% CI 0.600 to 0.800) after training on 15 patients, and 0.800" in text
    figures = {block.name for block in blocks if isinstance(block, Picture)}
    assert {"flow", "hospitals", "learning", "clinical-roc", "clinical-decision"} <= figures
    page = render("report.html.jinja", name="", title="", blocks=blocks)
    words = unescape(re.sub("<style>.*</style>|<[^>]*>", " ", page, flags=re.DOTALL))
    assert not re.findall(r"(?i)\b(?:recall|fate|right|nan|resnet50(?!\.)|far_east(?!\.))\b", words)


@pytest.mark.parametrize(
    ("p", "p_holm", "words"),
    [
        (0.01, 0.02, "the AUC differed by device (corrected p = 0.020)"),
        (0.04, 0.08, "the AUC was not shown to differ by device, after Holm's correction"),
        (np.nan, np.nan, "too few subgroups were large enough to test device"),
    ],
)
def test_a_subgroup_differs_only_by_its_corrected_test(facts, p, p_holm, words):
    row = {"model": "resnet50", "cohort": "south", "subgroup": "device", "levels": 2}
    tested = altered(facts, interactions=[row | {"p": p, "p_holm": p_holm}])
    assert _interactions(tested, "south")[0] == f"In the external cohort South, {words}."


@pytest.mark.parametrize(
    ("p_holm", "words"), [(0.0001, "lower than"), (0.06, "not shown to differ from")]
)
def test_the_auc_of_readers_who_grade_is_compared(facts, p_holm, words):
    study = altered(facts).results["readers"]["south"]
    [row] = pick(study["comparisons"], first="resnet50", second="panel", metric="auc")
    row.update(difference=-0.072, p=0.0001, p_holm=p_holm)
    for name, auc in [("resnet50", 0.858), ("panel", 0.93)]:
        pick(study["metrics"], model=name, metric="auc")[0]["value"] = auc
    assert f"was {words} that of the readers' panel: 0.858 against 0.930" in _aucs(facts, study)
    assert _aucs(facts, study | {"comparisons": []}) == ""


def test_findings_cover_every_external_cohort_and_name_their_correction(blocks):
    text = prose(blocks)
    for name in ("South", CHINESE):
        assert f"{name}, the calibration " in text
        assert f"{name}, the AUC of ResNet-50 was 0.700" in text
    assert "Over all thresholds, the AUC" in text
    assert text.count(CORRECTED[:-1]) == 3  # the models in two cohorts, and the readers


@pytest.mark.parametrize(
    ("metric", "low", "high", "words"),
    [
        ("slope", 0.3, 0.9, "too extreme."),
        ("slope", 1.1, 2.0, "too cautious."),
        ("slope", 0.3, 1.1, "not shown to differ from the ideal 1."),
        ("intercept", 0.1, 0.9, "underestimated on average."),
        ("intercept", -0.9, -0.1, "overestimated on average."),
        ("slope", np.nan, np.nan, "was undefined."),
    ],
)
def test_calibration_is_interpreted_by_its_interval(facts, metric, low, high, words):
    row = {"model": "resnet50", "cohort": "south", "scores": "raw", "metric": metric}
    row |= {"value": (low + high) / 2, "ci_low": low, "ci_high": high}
    assert _calibration_in(altered(facts, tables={"calibration": [row]}), "south").endswith(words)


@pytest.mark.parametrize(
    ("low", "words"), [(0.0, "0.912. So few hospitals"), (0.8, "0.912 (95% CI 0.800")]
)
def test_a_pooled_interval_is_given_only_if_it_says_something(facts, low, words):
    pooled = facts.results["pooled"]["resnet50"] | {"value": 0.912, "ci_low": low, "ci_high": 0.99}
    folder = SimpleNamespace(save=lambda *_: None)
    assert words in prose(hospitals(altered(facts, pooled={"resnet50": pooled}), folder))


def test_the_methods_name_the_tests_and_mark_what_the_authors_must_do(facts):
    for words in ("p < 0.05", "Mann-Whitney", "against readers: DeLong (AUC)", "A case is"):
        assert words in methods(facts)
    asked = data_methods(altered(facts, audit={"inclusion_criteria": True}))
    assert Paragraph(f"{TO_AUTHORS} state the inclusion criteria.", "warning") in asked
    assert plainly("Wilson, adjusted for patients; DeLong") == (
        "Wilson†; DeLong; † allowing for several cases per patient"
    )


def test_without_patient_ids_the_report_says_that_images_are_counted(facts):
    sheets = {"north": hospital("north", 40, 0), "south": hospital("south", 12, 900)}
    sheets["north"] = sheets["north"].assign(patient_id=sheets["north"]["image"])
    unnamed = fabricate(config_for(sheets, evaluation={"resamples": 100}, names={"north": "BUSI"}))
    words, by_class = "BUSI gave no patient ids", unnamed.results["characteristics_by_class"]
    assert words in opening(unnamed) and "no patient ids" not in opening(facts)
    assert "BUSI has no patient ids" in prose(leakage_audit(unnamed.audit, unnamed.names))
    train, south = (_characteristics(unnamed, by_class[c], c) for c in ("train", "south"))
    assert (train.rows[0][0], south.rows[0][0]) == ("Patients or images", "Patients")
    assert words in train.notes[0] and "counts under each" in south.notes[0]


def test_warnings_name_hospitals_and_leave_other_words_alone():
    audit = {"enrolment": [{"hospital": "side"}, {"hospital": "b"}]}
    audit["warnings"] = ["In side, add a side column.", "2 ids occur in both side and b, and so"]
    assert named_warnings(audit, Names({"side": "X", "b": "Y"})) == [
        "In X, add a side column.",
        "2 ids occur in both X and Y, and so",
    ]


def test_a_characteristic_that_is_never_known_has_no_row(facts):
    lines = [("Cases", "", "9"), ("age", "median", "too few"), ("age", "missing", "9 (100%)")]
    lines += [("side", "left", "8 (89%)"), ("side", "missing", "1 (11%)")]
    rows = [{"variable": v, "level": n, "cells": [c, c], "contrasts": []} for v, n, c in lines]
    table = _characteristics(facts, {"columns": ["train", "south"], "rows": rows})
    assert [row[:2] for row in table.rows] == [["Cases", ""], ["Side", "left"], ["", "missing"]]


def test_a_finding_cites_the_tables_that_follow_it_and_no_empty_one():
    full, empty = Table("", ["a"], [["1"]]), Table("", ["a"], [])
    given = [full, Paragraph("So.", "finding"), empty, full, Heading("Next"), full]
    assert numbered(given)[1].text == "So (Table 2)."
    assert numbered([given[1], full, full, full])[0].text == "So (Tables 1 to 3)."


def test_names_default_to_readable_ones_and_can_be_set():
    names = Names({"vit": "Our network", "size_mm": "Size, mm"})
    assert names.model("vit ensemble") == "Our network ensemble"
    assert names.model("other/densenet121") == "DenseNet-121 of the study other"
    columns = map(names.variable, ["size_mm", "birads", "her2_status", "breast_density", "pcr"])
    assert list(columns) == ["Size, mm", "BI-RADS", "HER2 status", "Breast density", "pCR"]


def test_every_checklist_item_is_marked_by_what_the_study_has(facts, blocks):
    claim, tripod = (block for block in blocks[-2:])
    assert [row[0] for row in claim.rows] == [str(number) for number in range(1, 45)]
    assert (len(tripod.rows), tripod.rows[-1][0]) == (52, "27c")
    assert claim.rows[32][1:3] == ["External testing", "Answered here: Performance"]
    assert sum(row[2] != "Left to the authors" for row in claim.rows) == 25
    internal = altered(facts, study={"external": [], "readers": None})
    assert checklists(internal, {"Performance"})[2].rows[32][2] == "Left to the authors"


def test_the_manuscript_has_every_block_and_no_trace_of_its_making(blocks):
    write_manuscript(Path("paper.docx"), "Title", blocks)
    document = docx.Document("paper.docx")
    paragraphs = [paragraph.text for paragraph in document.paragraphs]
    for block in blocks:
        is_text = isinstance(block, Heading | Paragraph)
        text = block.text if is_text else f"{block.label}. {block.caption}"
        assert text.replace("\x07", "") in paragraphs
    assert len(document.inline_shapes) == sum(isinstance(block, Picture) for block in blocks)
    widths = [sum(column.width for column in table.columns) for table in document.tables]
    assert max(widths + [shape.width for shape in document.inline_shapes]) <= docx.shared.Mm(170.2)
    assert HOSTILE in {row.cells[0].text for table in document.tables for row in table.rows}
    with ZipFile("paper.docx") as archive:
        assert {part.date_time[0] for part in archive.infolist()} == {1980}
        assert b"creator" not in archive.read("docProps/core.xml")
    for name in ("first.docx", "second.docx"):
        write_manuscript(Path(name), "Title", blocks[:30])
    assert Path("first.docx").read_bytes() == Path("second.docx").read_bytes()


def test_a_wide_table_is_parted_and_loses_no_cell():
    columns = ["Model", *"abcdefgh"]
    parts = Table("", columns, [columns], first_value=1).parts()
    assert [part.rows for part in parts] == [[["Model", *"abcd"]], [["Model", *"efgh"]]]


def texts_of(figure):
    figure.savefig(io.BytesIO(), format="raw")
    texts = [t for axes in figure.axes for t in axes.texts if t.get_text()]
    for axes in filter(lambda axes: axes.axison, figure.axes):
        texts += [axes.title, *axes.get_yticklabels(), *axes.get_xticklabels()]
    return texts


def assert_legible(figure, texts):
    boxes = [text.get_window_extent() for text in texts]
    assert not [pair for pair in combinations(boxes, 2) if pair[0].overlaps(pair[1])]
    assert all(figure.bbox.padded(1).contains(*point) for box in boxes for point in box.corners())


def test_a_forest_of_500_long_labels_fits_a_page_and_tells_them_apart(facts):
    many = altered(facts, cohorts=["south"])
    whole = many.metric("south")
    many.results["tables"]["metrics"] = [whole] + [
        whole | {"subgroup": f"device={LONG}{n}", "n": n} for n in range(500)
    ]
    folder = SimpleNamespace(save=lambda name, caption, figure: (caption, figure))
    _, (caption, figure), *_ = subgroups(many, folder)
    assert "488 others" in caption and figure.get_figheight() < 9
    labels = [t.get_text().replace("\n", " ") for t in figure.axes[0].get_yticklabels()]
    assert labels[1:] == [f"Device: {LONG}{n} (n={n})" for n in range(488, 500)]
    figure.axes[0].set_xticks([])
    assert_legible(figure, texts_of(figure))


@pytest.mark.parametrize("count", [2, 5])
def test_long_class_names_do_not_overlap(count):
    classes = [f"invasive lobular carcinoma, grade {k}" for k in range(count)]
    figure = confusion([("A model", np.eye(count, dtype=int).tolist())] * 2, classes)
    assert_legible(figure, texts_of(figure))


def test_the_flow_diagram_shows_each_count_inside_its_box(facts):
    figure = flow_diagram(facts.audit["enrolment"][:2], Names({"south": LONG}))
    texts = texts_of(figure)
    assert [text.get_text() for text in texts[:3]] == [
        "North\nAssessed: 41 cases, 41 patients",
        "Excluded: 1 case, 1 patient\n• No label: 1 case, 1 patient",
        "Training\n30 cases, 30 patients\nlow: 15\nhigh: 15",
    ]
    for box, text in zip(figure.axes[0].patches, texts, strict=True):
        assert box.get_window_extent().count_contains(text.get_window_extent().corners()) == 4


def chinese_figure():
    return confusion([(CHINESE, [[1, 0], [0, 1]])], ["良性", "恶性"])


@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_is_drawn_in_an_installed_font():
    needs(shutil.which("fc-list") and run("fc-list", ":lang=zh"), "A Chinese font")
    figure = chinese_figure()
    assert fonts.choose_fonts(figure) == ""
    texts_of(figure)


def test_without_a_font_the_caption_and_the_log_say_so(monkeypatch, capsys):
    latin = {fonts.DEFAULT_FAMILY: findfont(fonts.DEFAULT_FAMILY)}
    monkeypatch.setattr(fonts, "_installed_fonts", lambda: latin)
    picture = FigureFolder(Path(), False).save("matrix", "A matrix.", chinese_figure())
    assert re.search("No installed font has the characters .*良", picture.caption)
    assert "Warning" in capsys.readouterr().out


def test_the_check_page_tells_a_lost_picture_from_a_lost_patient():
    lost = {"hospital": "h", "case_id": "c", "image": "a.png", "row": 0, "excluded_detail": ""}
    rows = [lost | {"patient_id": "stays", "excluded": code} for code in ("", "doppler")]
    rows += [lost | {"patient_id": f"p{n}", "excluded": "no_label"} for n in range(560)]
    patients, pictures, _ = exclusions(pd.DataFrame(rows))
    assert patients.caption.endswith("560 lines, of which the first 500 are shown")
    assert "stays" not in {row[1] for row in patients.rows}
    assert [row[1] for row in pictures.rows] == ["stays"]


def test_the_check_page_gives_the_expected_intervals(facts):
    # Wilson's interval for 80% of 12.
    row = ["South (external)", "high", "Sensitivity, %", "80.0", "51.7 to 93.7"]
    assert row in expected_precision(facts.audit, facts.names).rows


MEASURE = """<script>onload = () => {
  document.querySelectorAll("details").forEach(details => details.open = true);
  const edge = document.body.getBoundingClientRect().right + 1;
  const cut = [...document.body.querySelectorAll("*")].filter(e =>
    e.getBoundingClientRect().right > edge || e.scrollWidth > e.clientWidth + 1 && e.clientWidth);
  document.title = JSON.stringify(cut.map(e => e.tagName + " " + e.textContent.slice(0, 40)));
}</script>"""


def test_nothing_overflows_the_printed_width(blocks, finished, tmp_path):
    needs(shutil.which("chromium"), "Chromium")
    pages = [render("report.html.jinja", name="", title="W" * 200, blocks=blocks)]
    pages += [path.read_text() for path in (finished.study / "private").glob("*.html")]
    pages.append("<table><tr><td style='white-space: nowrap'>" + "too wide " * 50)
    found = []
    for page in pages:
        # Print styles at the width between A4's margins, with a script that the page would refuse.
        page = re.sub("<meta http-equiv[^>]*>", "", page).replace("@media print", "@media all")
        Path("page.html").write_text(f"{page}<style>html {{ width: 170mm }}</style>{MEASURE}")
        options = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
        shown = run("chromium", *options, f"--user-data-dir={tmp_path}", tmp_path / "page.html")
        found.append(json.loads(unescape(re.search("<title>(.*?)</title>", shown)[1])))
    assert found[:-1] == [[]] * 3 and found[-1]
