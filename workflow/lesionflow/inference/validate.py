"""`lesionflow validate`: an external validation, run by the hospital that holds the images."""

import tempfile
from datetime import date
from pathlib import Path
from typing import Annotated

import pandas as pd
import torch

from lesionflow.catalog import CASE
from lesionflow.cohorts.audit import case_devices
from lesionflow.config.hospital import Hospital
from lesionflow.config.protocol import NOTATION, Protocol
from lesionflow.config.recipes import overlay
from lesionflow.errors import UserError
from lesionflow.evaluation.recalibration import refitted
from lesionflow.evaluation.scored import Scored
from lesionflow.evaluation.sending import require_enough_patients, validation_of
from lesionflow.evaluation.subgroups import with_levels
from lesionflow.evaluation.validation_file import as_text
from lesionflow.files import closed_to_others, copy, write_csv, write_json, write_text
from lesionflow.images.grain import is_unfamiliar
from lesionflow.inference.calls import UNFAMILIAR, score_columns
from lesionflow.inference.inputs import READING, checked, option_keys, require_new_folder
from lesionflow.inference.model import ExportedModel
from lesionflow.inference.partner import Partner
from lesionflow.report.html import render
from lesionflow.report.partner import write_partner_report
from lesionflow.schema.model import MODEL_FORMAT, ModelFile, weight_files
from lesionflow.training.hardware import keep_freed_memory

MOST_UNFAMILIAR = 0.1
TARGET = "as in '{unit: fraction}'; for a model of format 1, the label's column or whole target"


def _protocol(model: ModelFile, target: str, markers: str) -> Protocol:
    given = option_keys("--target", target) if target[:1] in ("", "{") else {"column": target}
    own = {"target": given, "markers": option_keys("--markers", markers)}
    if carried := model["protocol"]:
        if {*given, *own["markers"]} - NOTATION:
            raise UserError(
                "This model carries its study's target, so --target and --markers can set only "
                "`unit` and `her2_plus`. If your column has another name, add --reading "
                f"'{{columns: {{{carried['target']['column']}: YOUR_COLUMN}}}}'."
            )
        return checked(Protocol, overlay(carried, own), "--target or --markers")
    if not target:
        raise UserError(
            f"This model does not say how its labels ({', '.join(model['classes'])}) were derived. "
            "Add --target COLUMN, or for numbers --target '{column: til, cutoff: 10}'."
        )
    aims = [point.partition("_")[2] for point in model["thresholds"] if "_" in point]
    keys = own | {
        "target": {"classes": model["classes"]} | given,
        "evaluation": {
            "threshold": model["thresholds"]["default"],
            "youden": "youden" in model["thresholds"],
            "sensitivity": aims[0] if aims else None,
        },
    }
    protocol = checked(Protocol, keys, "--target")
    if protocol.target.names != model["classes"]:
        raise UserError(f"--target: the classes must be {', '.join(model['classes'])}, in order.")
    return protocol


def _warnings(partner: Partner, model: ModelFile, lacks_covariate: bool) -> list[str]:
    odd, local = is_unfamiliar(partner.images, model["grain"]).sum(), model["recalibrated"]
    warnings = [
        partner.absent
        and f"Your sheets have no or too few values of {', '.join(partner.absent)}"
        + ", so the clinical models were not applied" * lacks_covariate
        + ". If they are under another name, map them with --reading and run again.",
        odd
        and f"{odd} of {len(partner.images)} pictures are {UNFAMILIAR}. They were scored like the "
        "rest; private/predictions.csv marks them. Check that they are of the right kind.",
        local
        and f"This model was recalibrated at {local['site']}. Those patients' results flatter it.",
    ]
    return [str(warning) for warning in warnings if warning]


def _write_recalibrated(
    source: Path, model: ModelFile, scored: Scored, protocol: Protocol, site: str, folder: Path
) -> None:
    fit, thresholds = refitted(scored, protocol.evaluation)
    local: ModelFile = {
        **model,
        "format_version": MODEL_FORMAT,
        "protocol": protocol.model_dump(mode="json"),
        "thresholds": thresholds,
        "temperature": None,
        "clinical": None,
        "recalibrated": {
            **fit,
            "site": site,
            "date": str(date.today()),
            "cases": len(scored.calls),
        },
    }
    for name in weight_files(model["members"], model["finder"]):
        copy(source / name, folder / name)
    card = source / "README.md"
    original = card.read_text(encoding="utf-8") if card.exists() else ""
    write_text(folder / "README.md", render("recalibrated.md.jinja", model=local) + original)
    write_json(folder / "model.json", local)
    print(f"Wrote {folder}, the model as recalibrated at {site}.")


def validate(
    model: Annotated[Path, "an exported model's folder"],
    sheet: Annotated[Path, "your sheet, with labels; or a folder of class folders"],
    /,
    output: Annotated[Path, "a new folder for the results"],
    folder: Annotated[Path | None, "a DICOM export, if the sheet lists no images"] = None,
    reading: Annotated[str, READING] = "",
    recalibrate: Annotated[Path | None, "a new folder for the model, refitted to you"] = None,
    site: Annotated[str, "your hospital's name, which the recalibrated model records"] = "",
    target: Annotated[str, TARGET] = "",
    markers: Annotated[str, "as in '{her2_plus: positive}'"] = "",
) -> None:
    """Evaluate a model on your hospital's cases, offline, and write a file that is safe to send."""
    require_new_folder(output, but_for="private")  # a run that stopped leaves its check page
    require_new_folder(recalibrate)
    if recalibrate and not site.strip():
        raise UserError("A recalibrated model says where it is from. Add --site 'YOUR HOSPITAL'.")
    if recalibrate and recalibrate.resolve() == output.resolve():
        raise UserError("--recalibrate and --output name one folder. Give each its own.")
    given = {"folder" if sheet.is_dir() else "sheet": str(sheet)}
    given |= {"folder": str(folder)} if folder else {}
    hospital = checked(Hospital, option_keys("--reading", reading) | given, "--reading")
    keep_freed_memory()
    exported = ExportedModel(model)
    file, protocol = exported.file, _protocol(exported.file, target, markers)
    if recalibrate and file["recalibrated"]:
        raise UserError(f"{model} is recalibrated already. Start from the study's own model.")

    output.mkdir(parents=True, exist_ok=True)
    private, classes, threads = output / "private", file["classes"], torch.get_num_threads()
    with closed_to_others():
        private.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=private) as name:
            partner = Partner(hospital, exported, protocol, threads, Path(name), private)
            require_enough_patients(partner.cases, classes)
            seen = exported.prepare(partner.images, partner.decoded, Path(name), threads)
            cases, probabilities = exported.score(seen, Path(name))
        scores = cases[[*CASE, "label"]].assign(**score_columns(probabilities, classes, file))
        odd = is_unfamiliar(partner.images, file["grain"]).rename("unfamiliar")
        marks = odd.groupby([partner.images[key] for key in CASE]).any()
        write_csv(private / "predictions.csv", scores.join(marks, CASE).drop(columns="hospital"))

        lacks_covariate = bool(file["clinical"] and set(partner.absent) & set(protocol.covariates))
        applied: ModelFile = {**file, "clinical": None} if lacks_covariate else file
        table, subgroups = with_levels(partner.cases, protocol)
        scored = Scored.of(scores, table, classes, protocol.evaluation.threshold)
        subgroups = {key: name for key, name in subgroups.items() if name not in partner.absent}
        described = case_devices(partner.images), partner.audit, bool(odd.mean() > MOST_UNFAMILIAR)
        sent, metrics = validation_of(scored, subgroups, *described, applied, protocol)
        write_csv(private / "metrics.csv", pd.DataFrame(metrics))

    warnings, text = _warnings(partner, file, lacks_covariate), as_text(sent)
    write_csv(output / "metrics.csv", pd.DataFrame(sent["tables"]["metrics"]))
    result = write_partner_report(protocol, sent, text, output)
    write_text(output / "validation.json", text)
    print(*(f"Warning: {warning}" for warning in warnings), result, sep="\n")
    if recalibrate:
        _write_recalibrated(model, file, scored, protocol, site.strip(), recalibrate)
    print(
        f"Look through {private / 'check.html'}, which must stay here. Then read "
        f"{output / 'report.html'}, and send back {output / 'validation.json'} alone."
    )
