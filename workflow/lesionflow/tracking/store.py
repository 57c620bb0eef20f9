"""The default store: SQLite and an artifact folder, both under results/."""

import sqlite3
import uuid
from contextlib import closing

from lesionflow.errors import UserError
from lesionflow.files import copy, read_json, write_json
from lesionflow.folders import RESULTS

DATABASE = RESULTS / "mlflow.db"
ARTIFACTS = "mlartifacts"
IDENTITY = RESULTS / "folder.json"
LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
}


def folder_id() -> str:
    """Tells this folder's runs from a colleague's. A move keeps it, and a copy gets its own."""
    here = {"path": str(RESULTS.resolve()), "inode": RESULTS.stat().st_ino}
    known = read_json(IDENTITY) if IDENTITY.exists() else {}
    is_same_folder = any(known.get(key) == value for key, value in here.items())
    here["id"] = known["id"] if is_same_folder else uuid.uuid4().hex[:16]
    if here != known:
        write_json(IDENTITY, here)
    return str(here["id"])


def local_uri() -> str:
    return f"sqlite:///{DATABASE.resolve()}"


def artifact_location(study: str) -> str:
    return (RESULTS.resolve() / ARTIFACTS / study).as_uri()


def follow_move() -> None:
    """MLflow stores absolute artifact paths and has no call to change them, so edit its tables."""
    if not DATABASE.exists():
        return
    if DATABASE.stat().st_nlink > 1:  # after `cp -al`, the other folder has this very file
        copy(DATABASE, DATABASE)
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
                    for table, column in LOCATIONS.items():
                        database.execute(
                            f"UPDATE {table} SET {column} = replace({column}, ?, ?) "
                            "WHERE experiment_id = ?",
                            (old, new, number),
                        )
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"{DATABASE} cannot be read ({error}). "
            "Move it aside and run again; it is rebuilt from results/."
        ) from error
