"""Puts files into MLflow's artifact store, and takes them out."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.file_utils import local_file_uri_to_path

from lesionflow import __version__
from lesionflow.files import Json, link, write_json
from lesionflow.folders import walk


def folder_files(folder: Path, place: str = "") -> dict[str, Path]:
    names = walk(str(folder)) if folder.is_dir() else []
    return {str(PurePosixPath(place, name)): folder / name for name in names}


@dataclass(frozen=True)
class Artifacts:
    tracking_uri: str
    is_local: bool

    def put(self, uri: str, files: Mapping[str, Path]) -> None:
        for name, path in files.items():
            if self.is_local:  # a link takes no disk, and never writes into a backup's file
                link(path, Path(local_file_uri_to_path(uri), name))
            else:
                place = str(PurePosixPath(name).parent).removeprefix(".")
                store = get_artifact_repository(uri, self.tracking_uri)
                store.log_artifact(str(path), place or None)

    def put_documents(self, uri: str, documents: Json) -> None:
        with tempfile.TemporaryDirectory() as temporary:
            for name, document in documents.items():
                write_json(Path(temporary, name), document)
            self.put(uri, folder_files(Path(temporary)))

    def put_model(self, uri: str, exported: Path, run_id: str, model_id: str | None = None) -> None:
        """Describe an exported folder as a pyfunc, which then loads without any pickle."""
        from mlflow.models import Model
        from mlflow.pyfunc import add_to_model

        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            model = Model(run_id=run_id, model_id=model_id)
            add_to_model(model, "lesionflow.inference.pyfunc", data="data")
            model.save(folder / "MLmodel")
            (folder / "requirements.txt").write_text(f"lesionflow>={__version__}\n")
            self.put(uri, folder_files(exported, "data") | folder_files(folder))

    def clear(self, uri: str) -> None:
        store = get_artifact_repository(uri, self.tracking_uri)
        for artifact in store.list_artifacts():
            store.delete_artifacts(artifact.path)
