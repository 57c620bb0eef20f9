"""`lesionflow predict`."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import pandas as pd
import torch

from lesionflow.errors import UserError
from lesionflow.files import closed_to_others, csv_text, write_text
from lesionflow.inference.calls import UNFAMILIAR, call_cases
from lesionflow.inference.inputs import (
    READING,
    index_files,
    index_rows,
    option_keys,
    require_new_folder,
)
from lesionflow.inference.model import CACHE, ExportedModel
from lesionflow.training.hardware import keep_freed_memory

SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")


def _page_for(explain: Path | bool, output: Path | None) -> Path | None:
    if explain is True:
        return (
            output.with_name(f"{output.stem}-heat-maps.html") if output else Path("heat-maps.html")
        )
    return explain or None


def predict(
    model: Annotated[Path, "an exported model's folder"],
    images: Annotated[Path, "an image, a folder of images, or a sheet (no labels needed)"],
    /,
    output: Annotated[Path | None, "a new CSV file (default: print)"] = None,
    folder: Annotated[Path | None, "a DICOM export, if the sheet lists no images"] = None,
    mask: Annotated[str, "a single image's lesion mask"] = "",
    box: Annotated[str, "a single image's lesion box, such as 40,60,120,80"] = "",
    box_format: Annotated[str | None, "xywh or xyxy"] = None,
    covariates: Annotated[str, "a single image's covariates, as in '{age: 54}'"] = "",
    reading: Annotated[str, READING] = "",
    explain: Annotated[Path | bool, "write a page of heat maps, under this name if given"] = False,
    outlines: Annotated[Path | None, "a new folder for found outlines, as LabelMe files"] = None,
    score_unfamiliar: Annotated[bool, "score even pictures unlike the training data"] = False,
) -> None:
    """Score new cases, offline and on the CPU."""
    page = _page_for(explain, output)
    if not images.exists():
        raise UserError(f"{images} does not exist. Give an image, a folder or a sheet.")
    for path in (output, page):
        if path and path.exists():
            raise UserError(f"{path} exists. Name a new file, or delete it first.")
    require_new_folder(outlines)
    if page and page == output:
        raise UserError("--output and --explain name one file. Give each its own.")
    keys = {"box_format": box_format} | option_keys("--reading", reading)
    keys |= {"folder": str(folder)} if folder else {}
    if box and not keys["box_format"]:
        raise UserError("Say how to read --box: add --box-format xywh or --box-format xyxy.")
    is_single = images.is_file() and images.suffix.lower() not in SHEET_SUFFIXES
    if (mask or box or covariates) and not is_single:
        raise UserError("--mask, --box and --covariates are for one image. Use a sheet's columns.")

    keep_freed_memory()
    exported, threads = ExportedModel(model), torch.get_num_threads()
    if outlines and exported.crop != "found":
        raise UserError("--outlines needs a model from a study with `crop: found`.")
    if (mask or box) and exported.crop == "found":
        raise UserError("This model finds the lesion itself. Leave out --mask and --box.")
    if is_single:
        row = option_keys("--covariates", covariates) | {"image": images, "mask": mask, "box": box}
        indexed = index_rows(exported.file, keys, pd.DataFrame([row]))
    else:
        source = "folder" if images.is_dir() else "sheet"
        indexed = index_files(exported.file, {source: str(images)} | keys, threads)
    # The pixels may not fit in memory, and what is written names patients.
    with closed_to_others(), tempfile.TemporaryDirectory() as name:
        scores, seen = call_cases(
            exported, *indexed, Path(name), threads, score_unfamiliar, outlines
        )
        text = csv_text(scores.drop(columns="hospital"))
        if output:
            write_text(output, text)
        else:
            sys.stdout.write(text)
        if outlines:
            wrote = f"Wrote {outlines}: model-labelled outlines, to be checked."
            print(
                wrote if len(seen) else "No case was scored, so none is outlined.", file=sys.stderr
            )
        if page:
            from lesionflow.report.explain import write_new_cases_page

            pictures = seen.reset_index(names="at").assign(cache=Path(name, CACHE))
            write_new_cases_page(exported.file, exported.networks, pictures, scores, page)
            print(f"Wrote {page}", file=sys.stderr)
    if not score_unfamiliar and (odd := scores["note"].astype(str).str.contains(UNFAMILIAR).sum()):
        print(
            f"Note: {odd} of {len(scores)} cases have no call, as a picture is {UNFAMILIAR}. "
            "If you are sure that it is of the right kind, add --score-unfamiliar.",
            file=sys.stderr,
        )
