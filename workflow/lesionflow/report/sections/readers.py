"""The models against the readers."""

from dataclasses import replace

from lesionflow.report.blocks import Block, Paragraph, Table
from lesionflow.report.canvas import FigureFolder
from lesionflow.report.facts import Facts
from lesionflow.report.figures import confusion, readers_roc
from lesionflow.report.layout import comparisons, estimates, without_class_aucs
from lesionflow.report.wording import (
    CORRECTED,
    counted,
    difference_in_prose,
    in_prose,
    interval,
    listed,
    number,
    p_in_prose,
    pick,
    sentences,
    standing,
)
from lesionflow.schema.results import ReaderStudy

SHARE = "specificity"  # written in percent


def _opponent(facts: Facts, study: ReaderStudy) -> str:
    if study["kappa"]:
        return "the readers' panel"
    return f"the set of reads ({facts.names.model(study['readers'][0])})"


def verdict(facts: Facts, study: ReaderStudy) -> str:
    """Who did better: the headline model, or the panel or only reader."""
    model, reader = facts.headline, _opponent(facts, study)
    [found] = pick(study["verdicts"], model=facts.results["headline"], reader=study["readers"][-1])
    leads = {
        who: [metric for metric, leader in found["leaders"].items() if leader == side]
        for side, who in (("model", model), ("reader", reader))
    }
    match found["outcome"]:
        case "model_better":
            return f"{model} did better than {reader}, with higher {listed(leads[model])}"
        case "reader_better":
            return f"{reader} did better than {model}, with higher {listed(leads[reader])}"
        case "mixed":
            shown = [f"{who} had higher {listed(won)}" for who, won in leads.items() if won]
            price = ", but a lower estimate on the other measure" * (len(shown) == 1)
            return f"the result was mixed: {listed(shown)}{price}"
        case "cannot_tell":
            return f"the data cannot tell whether {model} or {reader} did better"


def _aucs(facts: Facts, study: ReaderStudy) -> str:
    """Only readers who grade have an AUC."""
    pair = facts.results["headline"], study["readers"][-1]
    rows = pick(study["comparisons"], first=pair[0], second=pair[1], metric="auc")
    if not rows:
        return ""
    [row] = rows
    model, reader = (
        number(pick(study["metrics"], model=name, metric="auc")[0]["value"]) for name in pair
    )
    return (
        f"Over all thresholds, the AUC of {facts.headline} was {standing(row)} that of "
        f"{_opponent(facts, study)}: {model} against {reader}, a difference of "
        f"{difference_in_prose(row)}, corrected {p_in_prose(row['p_holm'])}."
    )


def _findings(facts: Facts, study: ReaderStudy, cohort: str) -> str:
    headline, last = facts.results["headline"], study["readers"][-1]
    [deciding] = pick(study["verdicts"], model=headline, reader=last)
    return sentences(
        f"On the {counted(study['cases'], 'case')} read in {facts.names.the_cohort(cohort)}, "
        f"judged by their calls, {verdict(facts, study)}.",
        _aucs(facts, study),
        *(
            f"The difference in {row['metric']}, model minus reader, was "
            f"{difference_in_prose(row)}, corrected {p_in_prose(row['p_holm'])}."
            for row in pick(study["comparisons"], first=headline, second=last)
            if row["metric"] in deciding["leaders"]
        ),
        CORRECTED,
        *(
            f"At the sensitivity of {_opponent(facts, study)}, "
            f"{number(row['sensitivity'], SHARE)}%, the model's specificity was "
            f"{in_prose(row['specificity'], SHARE)}."
            for row in pick(study["matched"], model=headline, reader=last)
        ),
    )


def _circumstances(facts: Facts, study: ReaderStudy) -> str:
    years = [f"{facts.names.model(name)}, {n:g}" for name, n in study["experience"].items()]
    return sentences(
        study["kappa"]
        and f"Fleiss' kappa between the readers was {in_prose(study['kappa'], 'kappa')}.",
        study["ties"] and f"The vote was tied in {counted(study['ties'], 'case')}.",
        years and f"Years of experience: {'; '.join(years)}.",
        study["left_out"]
        and f"The comparison leaves out {counted(study['left_out'], 'item')} of the readers' "
        "sheet: it takes only test or external cases with a read from every reader.",
    )


def _matched(facts: Facts, study: ReaderStudy, where: str) -> Table:
    lines = [
        [
            facts.names.model(row["model"]),
            facts.names.model(row["reader"]),
            number(row["sensitivity"], SHARE),
            *(
                interval(part["value"], part["ci_low"], part["ci_high"], SHARE)
                for part in (row["specificity"], row["difference"])
            ),
        ]
        for row in study["matched"]
    ]
    columns = ["Model", "Reader", "Reader's sensitivity, %", "Model's specificity there, %"]
    note = (
        "Brackets hold 95% confidence intervals by the patient bootstrap, which allows for the "
        "reader's sensitivity being an estimate too."
    )
    caption = f"Specificity at the reader's sensitivity in {where}"
    return Table(caption, [*columns, "Model minus reader, points"], lines, [note], first_value=2)


def _reader_study(facts: Facts, folder: FigureFolder, cohort: str) -> list[Block]:
    study, names = facts.results["readers"][cohort], facts.names
    where, has_panel = names.the_cohort(cohort), study["kappa"] is not None
    notes = [
        "Holm's correction covers one model's comparisons with all readers, "
        f"{'with sensitivity and specificity as one family' if facts.is_binary else 'by measure'}.",
        "In the panel's rows, the last column is the model minus the mean reader, resampling "
        "patients and readers." * has_panel,
    ]
    rows = without_class_aucs(study["metrics"])
    paired = pick(study["comparisons"], first=facts.results["headline"])
    matrices = [(names.model(name), matrix) for name, matrix in study["confusion"].items()]
    table = estimates(f"Readers and models in {where}", rows, ["model"], names, [facts.calls_note])
    blocks: list[Block] = [
        Paragraph(
            sentences(_findings(facts, study, cohort), _circumstances(facts, study)), "finding"
        ),
        replace(table, columns=["Reader or model", *table.columns[1:]]),
        comparisons(
            f"{facts.headline} against readers in {where}",
            paired,
            names,
            "readers" * has_panel,
            notes,
        ),
        _matched(facts, study, where),
        folder.save(
            f"readers-confusion-{cohort}",
            f"Confusion matrices on the cases read in {where}.",
            confusion(matrices, facts.classes),
        ),
    ]
    if facts.is_binary:
        caption = "Models against readers. Points are readers' calls."
        blocks.append(
            folder.save(f"readers-roc-{cohort}", caption, readers_roc(study, cohort, names))
        )
    return blocks


def readers(facts: Facts, folder: FigureFolder) -> list[Block]:
    return [block for c in facts.results["readers"] for block in _reader_study(facts, folder, c)]
