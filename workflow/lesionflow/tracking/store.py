"""The default store: SQLite and an artifact folder, both under results/."""

import sqlite3
from contextlib import closing

from lesionflow.errors import UserError
from lesionflow.folders import RESULTS

DATABASE = RESULTS / "mlflow.db"
ARTIFACTS = "mlartifacts"


def local_uri() -> str:
    return f"sqlite:///{DATABASE.resolve()}"


def artifact_location(study: str) -> str:
    return (RESULTS.resolve() / ARTIFACTS / study).as_uri()


def follow_move() -> None:
    """MLflow stores absolute artifact paths and has no call to change them, so edit its tables."""
    if not DATABASE.exists():
        return
    try:
        with closing(sqlite3.connect(DATABASE, timeout=60)) as database, database:
            if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchone():
                return
            here = (RESULTS.resolve() / ARTIFACTS).as_uri()
            for number, old in database.execute(
                "SELECT experiment_id, artifact_location FROM experiments"
            ).fetchall():
                _, is_ours, study = old.rpartition(f"/{ARTIFACTS}/")
                if is_ours and (new := f"{here}/{study}") != old:
                    database.execute(
                        "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                        (new, number),
                    )
                    database.execute(
                        "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) "
                        "WHERE experiment_id = ?",
                        (old, new, number),
                    )
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"{DATABASE} cannot be read ({error}). "
            "Move it aside and run again; it is rebuilt from results/."
        ) from error
