"""`lesionflow predict`."""

import sys
from pathlib import Path
from typing import Annotated

import pandas as pd
import torch

from lesionflow.errors import UserError
from lesionflow.files import Json, csv_text, write_text
from lesionflow.inference.inputs import index_files, index_rows
from lesionflow.inference.model import ExportedModel
from lesionflow.training.hardware import keep_freed_memory

SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")


def predict(
    model: Annotated[Path, "an exported model's folder"],
    images: Annotated[Path, "an image, a folder of images, or a sheet (no labels needed)"],
    /,
    output: Annotated[Path | None, "a new CSV file (default: print)"] = None,
    mask: Annotated[str, "a single image's lesion mask"] = "",
    box: Annotated[str, "a single image's lesion box, such as 40,60,120,80"] = "",
    box_format: Annotated[str | None, "xywh or xyxy"] = None,
    reading: Annotated[
        Json | None, 'hospital keys as JSON, such as {"columns": {"patient_id": "MRN"}}'
    ] = None,
) -> None:
    """Score new cases, offline and on the CPU."""
    if not images.exists():
        raise UserError(f"{images} does not exist. Give an image, a folder or a sheet.")
    if output and output.exists():
        raise UserError(f"{output} exists. Name a new file, or delete it first.")
    if box and not box_format:
        raise UserError("Say how to read --box: add --box-format xywh or --box-format xyxy.")
    is_single = images.is_file() and images.suffix.lower() not in SHEET_SUFFIXES
    if (mask or box) and not is_single:
        raise UserError("--mask and --box are for one image. Use a sheet's `mask` or `box` column.")

    keep_freed_memory()
    exported = ExportedModel(model)
    keys = {"box_format": box_format} | (reading or {})
    if is_single:
        row = pd.DataFrame([{"image": str(images), "mask": mask, "box": box}])
        scores = exported.predict(*index_rows(exported.settings, keys, row))
    else:
        source, threads = "folder" if images.is_dir() else "sheet", torch.get_num_threads()
        index, sheets = index_files(exported.settings, {source: str(images)} | keys, threads)
        scores = exported.predict(index, sheets, threads)
    if output:
        write_text(output, csv_text(scores))
    else:
        sys.stdout.write(csv_text(scores))
