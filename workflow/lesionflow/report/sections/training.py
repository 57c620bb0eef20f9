"""How the models learnt: epoch by epoch, and from more and more patients."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lesionflow.report.blocks import Block, Paragraph, Table
from lesionflow.report.canvas import GUIDE, PAGE_WIDTH, FigureFolder, legend_below, line, panels
from lesionflow.report.facts import Facts
from lesionflow.report.findings import images_are_counted, without_ids
from lesionflow.report.wording import counted, estimate_text, in_prose, number, pick, sentences
from lesionflow.schema.analyses import LearningPoint


def _training_curves(facts: Facts) -> Figure:
    runs, metric = facts.selected_runs, facts.study.training.select_by
    titles = [f"{facts.names.model(run['model'])}, seed {run['seed']}" for run in runs]
    across = 2 if len(runs) <= 3 else 4
    figure, axes = panels([t for t in titles for _ in range(2)], 6 / across + 0.3, 2, across)
    for index, panel in enumerate(axes):
        run, quantity = runs[index // 2], ("loss", metric)[index % 2]
        epochs = [epoch["epoch"] for epoch in run["history"]]
        for style, part in enumerate(("train", "validation")):
            values = [epoch[f"{part}_{quantity}"] for epoch in run["history"]]
            marker = "." if len(epochs) <= 10 else None
            panel.plot(epochs, values, label=facts.names.cohort(part), marker=marker, **line(style))
        panel.axvline(run["epoch"], label="Epoch kept", **GUIDE)
        if quantity == metric:
            panel.plot(run["epoch"], run["score"], "k*", label="Its final score")
        panel.set(xlabel="Epoch", ylabel={"loss": "Loss", "auc": "AUC", "f1": "Mean F1"}[quantity])
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    legend_below(figure)
    return figure


def training_caption(facts: Facts) -> str:
    metric, gaps = facts.study.training.select_by, []
    for run in facts.selected_runs:
        drawn = number(run["history"][run["epoch"] - 1][f"validation_{metric}"])
        if drawn != number(run["score"]):
            gaps.append(
                f"For {facts.names.model(run['model'])} the curve has {drawn} at the kept epoch, "
                f"and the final score is {number(run['score'])}."
            )
            if run["history_precision"] != "float32":
                gaps.append(
                    f"For speed its epochs were scored in {run['history_precision']}, whose "
                    "rounding can reorder close cases; the star and all tables use float32."
                )
    return sentences(
        "Training curves of each ensemble's first run."
        if facts.study.is_ensemble
        else "Training curves of the reported runs.",
        "Training cases were scored batch by batch, while the weights were changing.",
        *gaps,
    )


def training(facts: Facts, folder: FigureFolder) -> list[Block]:
    return [folder.save("training", training_caption(facts), _training_curves(facts))]


def _learning_curves(facts: Facts, points: list[LearningPoint]) -> Figure:
    cohorts = [c for c in facts.results["cohorts"] if pick(points, cohort=c)]
    figure, axes = panels([facts.names.cohort(c) for c in cohorts], PAGE_WIDTH / 2, 2.5)
    for panel, cohort in zip(axes, cohorts, strict=True):
        own, colour = pick(points, cohort=cohort), line(0)["color"]
        sizes = [point["patients"] for point in own]
        lows, highs = [point["ci_low"] for point in own], [point["ci_high"] for point in own]
        panel.fill_between(sizes, lows, highs, color=colour, alpha=0.15, lw=0, label="95% CI")
        panel.plot(sizes, [point["value"] for point in own], "o-", label="Reported run", c=colour)
        seeds = [point["seeds"] for point in own]
        panel.plot(sizes, seeds, "k.", markersize=3, label="Each seed")
        panel.set(xlabel="Training patients", ylabel="AUC")
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    legend_below(figure)
    return figure


def _growth_in(facts: Facts, cohort: str, points: list[LearningPoint]) -> str:
    unit = "image" if set(facts.study.development) <= set(without_ids(facts.audit)) else "patient"
    first, *_, last = (
        f"{in_prose(point, 'auc')} after training on {counted(point['patients'], unit)}"
        for point in points
    )
    where = facts.names.the_cohort(cohort)
    return f"In {where}, the AUC of {facts.headline} was {first}, and {last}."


def learning_curve(facts: Facts, folder: FigureFolder) -> list[Block]:
    points = facts.results["learning_curve"]
    if not (own := pick(points, model=facts.results["headline"])):
        return []
    finding = sentences(
        *(_growth_in(facts, c, found) for c in facts.held_out if (found := pick(own, cohort=c)))
    )
    cohorts = list(dict.fromkeys(point["cohort"] for point in points))
    lines = [
        [
            facts.names.model(model),
            f"{point['patients']:,} ({point['share']:.0%})",
            *(
                estimate_text(p)
                for c in cohorts
                for p in pick(points, model=model, cohort=c, share=point["share"])
            ),
        ]
        for model in facts.study.models
        for point in pick(points, model=model, cohort=cohorts[0])
    ]
    columns = ["Model", "Training patients", *map(facts.names.cohort, cohorts)]
    note = sentences(
        "Brackets hold 95% confidence intervals.",
        images_are_counted(without_ids(facts.audit, ["train"]), facts.names),
    )
    return [
        Paragraph(finding, "finding"),
        folder.save(
            "learning", f"Learning curve of {facts.headline}.", _learning_curves(facts, own)
        ),
        Table("AUC by the size of the training cohort", columns, lines, [note], first_value=2),
    ]
