"""Paths that were typed on the Windows computer where a sheet was made."""

from os.path import commonprefix

import pandas as pd

WINDOWS_ROOT = r"[A-Za-z]:[\\/]|\\\\"


def windows_folder(paths: pd.Series) -> str:
    """The folder on a drive or share that holds all such paths, or empty text."""
    rooted = paths[paths.str.match(WINDOWS_ROOT)].str.replace("\\", "/")
    folders = [path.split("/")[:-1] for path in rooted.str.replace("(?s)[;|\n].*", "", regex=True)]
    return "".join(f"{name}/" for name in commonprefix(folders))  # noqa: RUF071 (of lists)


def below_windows_folder(paths: pd.Series) -> pd.Series:
    folder = windows_folder(paths)
    return paths.str.replace("\\", "/").str.replace(folder, "") if folder else paths
