"""What the workbook and the manuscript share: both are archives of XML."""

import io
from collections.abc import Callable
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from openpyxl.xml.constants import ARC_CORE, COREPROPS_NS

from lesionflow.files import atomic

NO_PROPERTIES = f'<coreProperties xmlns="{COREPROPS_NS}"/>'


def save_undated(save: Callable[[io.BytesIO], None], path: Path) -> None:
    """Equal contents give equal bytes: no part has a date, and the file has no author."""
    saved = io.BytesIO()
    save(saved)
    with atomic(path) as partial, ZipFile(saved) as dated, ZipFile(partial, "w") as undated:
        for name in dated.namelist():
            contents = NO_PROPERTIES if name == ARC_CORE else dated.read(name)
            undated.writestr(ZipInfo(name), contents, ZIP_DEFLATED)
