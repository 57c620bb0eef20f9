"""`lesionflow ui`."""

from typing import Annotated

from lesionflow.pipeline.upgrade import keep_unversioned_results
from lesionflow.tracking.ui import open_ui


def browse(port: Annotated[int, "the port on this machine (default: 5000)"] = 5000) -> None:
    """Browse the studies of the current folder in MLflow."""
    keep_unversioned_results()  # MLflow is told of versions only
    open_ui(port)
