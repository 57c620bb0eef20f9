"""Finds the devices for `hold_out: device`. Each is a study, so the plan cannot wait for a job."""

from lesionflow.catalog import UNKNOWN_DEVICE
from lesionflow.cohorts.eligibility import UNCLAIMED, assess
from lesionflow.cohorts.exclusions import used
from lesionflow.config.jobs import Eligibility
from lesionflow.config.root import Config
from lesionflow.config.study import Study
from lesionflow.errors import UserError
from lesionflow.images.index import build_index, inspect_header
from lesionflow.images.listing import open_clinical
from lesionflow.sources import Sources


def development_devices(config: Config, study: Study, sources: Sources) -> list[str]:
    [name] = study.development
    hospital = config.hospitals[name]
    if hospital.synthetic:
        found = set(hospital.synthetic.devices) - {
            e.device for e in study.external if e.hospital == name
        }
    else:
        clinical = open_clinical(hospital, sources)
        index = build_index(name, clinical, lambda paths: map(inspect_header, paths))
        images = used(assess(index, clinical, Eligibility.of(config, study, [name])))
        found = set(images["device"][images["claimed_by"] == UNCLAIMED]) - {UNKNOWN_DEVICE}
    if len(found) < 2:
        raise UserError(
            f"`hold_out: device` needs two or more devices, and {name} has {sorted(found)}. "
            "Map the sheet's device column under `columns`, or use `folds`."
        )
    return sorted(found)
