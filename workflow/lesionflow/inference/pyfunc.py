"""The loader that MLflow calls for `mlflow.pyfunc.load_model("runs:/<id>/model")`."""

import tempfile
from pathlib import Path

import pandas as pd

from lesionflow.files import Json
from lesionflow.inference.calls import call_cases
from lesionflow.inference.inputs import index_rows
from lesionflow.inference.model import ExportedModel


class SheetModel:
    def __init__(self, folder: Path) -> None:
        self.model = ExportedModel(folder)

    def predict(self, model_input: pd.DataFrame, params: Json | None = None) -> pd.DataFrame:
        """Score a table laid out like a sheet. With boxes, it needs a `box_format` column."""
        reading: Json = {}
        if "box_format" in model_input:
            reading["box_format"] = ", ".join(model_input["box_format"].dropna().unique())
        indexed = index_rows(self.model.file, reading, model_input)
        with tempfile.TemporaryDirectory() as scratch:
            return call_cases(self.model, *indexed, Path(scratch))[0].drop(columns="hospital")


def _load_pyfunc(path: str) -> SheetModel:
    return SheetModel(Path(path))
