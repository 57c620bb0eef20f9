"""Finds the devices for `hold_out: device`. Each is a study, so the plan cannot wait for a job."""

import pandas as pd

from lesionflow.catalog import UNKNOWN_DEVICE
from lesionflow.cohorts.eligibility import UNCLAIMED
from lesionflow.cohorts.exclusions import used
from lesionflow.config.hospital import Phantoms
from lesionflow.config.study import Study
from lesionflow.errors import UserError


def phantom_devices(phantoms: Phantoms, study: Study) -> list[str]:
    [name] = study.development
    external = {entry.device for entry in study.external if entry.hospital == name}
    return _several(set(phantoms.devices) - external, name)


def scanned_devices(cases: pd.DataFrame) -> list[str]:
    development = used(cases[cases["claimed_by"] == UNCLAIMED])
    return _several(set(development["device"]) - {UNKNOWN_DEVICE}, cases["hospital"].iloc[0])


def _several(devices: set[str], hospital: str) -> list[str]:
    if len(devices) < 2:
        raise UserError(
            f"`hold_out: device` needs two or more devices, and {hospital} has {sorted(devices)}. "
            "Map the sheet's device column under `columns`, or use `folds`."
        )
    return sorted(devices)
