"""The loader that MLflow calls for `mlflow.pyfunc.load_model("runs:/<id>/model")`."""

from pathlib import Path

import pandas as pd

from lesionflow.files import Json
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
        return self.model.predict(*index_rows(self.model.settings, reading, model_input))


def _load_pyfunc(path: str) -> SheetModel:
    return SheetModel(Path(path))
