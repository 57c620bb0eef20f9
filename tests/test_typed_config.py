"""The config means what was typed, from the file to a kept version."""

import json
from pathlib import Path

import pytest
import yaml

from lesionflow.config.root import load
from lesionflow.errors import UserError
from lesionflow.pipeline.opening import open_config

WORDS = "010 008 1.10 1.0 7 no Yes off true True NULL 2020-01-02 1_000 12:30 0x1F 1e3 .5 +1 -0 ="
CONFIG = f"""
hospitals:
  010: {{sheet: 2024, columns: {{side: null, view: ~}}, missing: [{", ".join(WORDS.split())}]}}
studies:
  1: &first
    target: {{column: no, classes: [no, yes]}}
    development: [010]
    seeds: [010, 1_000]
    training: {{pretrained: no, score_mirrored: On, learning_rate: 1e-5, warmup: 0.10}}
  second: {{<<: *first, seeds: 3, split: {{like: 1}}, subgroups: [2020]}}
"""


def opened(*texts, suffix="yaml", **overrides):
    paths = [Path(f"{number}.{suffix}") for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return open_config(paths, overrides)


def test_text_stays_text_and_numbers_and_switches_still_work():
    config = load(opened(CONFIG))
    hospital, study = config.hospitals["010"], config.studies["1"]
    assert hospital.missing == WORDS.split()
    assert (hospital.sheet, hospital.columns) == ("2024", {"side": None, "view": None})
    assert (study.target.column, study.target.names) == ("no", ["no", "yes"])
    assert (study.seeds, config.studies["second"].seeds) == ([10, 1000], [3])
    training = config.studies["second"].training
    assert (training.pretrained, training.score_mirrored) == (False, True)
    assert (training.learning_rate, training.warmup) == (1e-5, 0.1)


def test_it_means_the_same_after_the_snapshot_and_a_kept_version():
    raw = opened(CONFIG)
    assert opened(yaml.safe_dump(json.loads(json.dumps(raw)), sort_keys=False)) == raw


def test_json_with_tabs():
    assert opened('{\n\t"a": [1.10, 2, null],\n\t"b": null}', suffix="json") == {
        "a": ["1.10", 2, "null"],
        "b": None,
    }


def test_later_files_and_the_command_line_override_key_by_key():
    raw = opened(CONFIG, "studies: {1: {seeds: 4}}", compute={"gpus": "0"})
    config = load(raw)
    assert (config.studies["1"].seeds, config.compute.gpus) == ([4], 0)
    assert config.studies["1"].development == ["010"]


@pytest.mark.parametrize("text", ["", "- a"])
def test_a_file_without_keys_is_an_error(text):
    with pytest.raises(SystemExit, match="must hold `key: value` pairs"):
        opened(text)


def test_all_broken_references_come_at_once():
    with pytest.raises(UserError, match=r"(?s)no hospital 'x'.*no hospital 'y'.*no study 'z'"):
        load(opened(CONFIG, "studies: {1: {external: [x, y], compare_with: z}}"))
