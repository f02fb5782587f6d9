import json
import shutil
from collections import Counter

import numpy as np
import pytest
from models.support import refused

from occ_perception.fitted import FITTED, FITTED_FILE, logistic
from occ_perception.simulation import Rig, street, write_drive
from occ_perception.training.constants.command import fit_constants
from occ_perception.training.constants.regression import Judgement, refit
from occ_perception.training.constants.search import search

SECTIONS = json.loads(FITTED_FILE.read_bytes())


def noisy_trial(slope_of_drive):
    def trial(seed):
        noise = np.random.default_rng(seed).normal(0, 0.02, 10)
        gain = np.log(FITTED.cost["overlap"] / SECTIONS["cost"]["overlap"])
        return Counter({str(n): slope_of_drive(n) * gain + noise[n] for n in range(10)})

    return trial


def test_the_search_moves_the_constant_that_matters():
    outcome = search(SECTIONS, ["cost"], noisy_trial(lambda _: 1), 150)
    ratios = {
        name: value / SECTIONS["cost"][name] for name, value in outcome.sections["cost"].items()
    }
    assert outcome.is_better and ratios.pop("overlap") > 1.3
    assert all(0.85 < ratio < 1.15 for ratio in ratios.values())
    assert FITTED.sections == SECTIONS


def test_a_gain_on_one_drive_alone_is_not_kept():
    trial = noisy_trial(lambda drive: 5 if drive == 0 else -0.1)
    assert not search(SECTIONS, ["cost"], trial, 150).is_better


@pytest.mark.parametrize(("shift", "is_better"), [(0.0, False), (2.0, True)])
def test_a_logistic_model_is_refitted_only_if_it_is_wrong(shift, is_better):
    random = np.random.default_rng(0)
    model = SECTIONS["tightness"]
    examples = []
    for number in range(2000):
        features = {name: random.normal(1, 1.5) for name in model if name != "bias"}
        log_odds = model["bias"] + shift + sum(model[name] * x for name, x in features.items())
        examples.append(Judgement(features, random.random() < logistic(log_odds), str(number % 20)))
    outcome = refit(SECTIONS, ("tightness",), examples)
    assert outcome.is_better == is_better
    assert outcome.sections["tightness"]["bias"] == pytest.approx(model["bias"] + shift, abs=0.4)


def test_the_tool_repairs_a_spoilt_model_from_two_simulated_bags(street_bag, tmp_path, capsys):
    write_drive(tmp_path / "other", street(2, 1.0), Rig(columns=1000), 8)
    spoilt = json.loads(FITTED_FILE.read_bytes())
    spoilt["occlusion"]["lidar, vehicles"]["bias"] = 6.0
    (file := tmp_path / "fitted.json").write_text(json.dumps(spoilt))
    (settings := tmp_path / "settings.yaml").write_text("profile: lidar")
    options = ["--file", file, "--settings", settings, "--sections", "occlusion", "tracking"]
    fit_constants(list(map(str, [street_bag, tmp_path / "other", *options, "--trials", 3])))
    written = json.loads(file.read_bytes())
    assert written["occlusion"]["lidar, vehicles"]["bias"] < 1 and written["cost"] == spoilt["cost"]
    assert "on held-out drives" in capsys.readouterr().out


def test_one_drive_is_too_few(street_bag, tmp_path):
    file = shutil.copy(FITTED_FILE, tmp_path)
    with refused("two drives"):
        fit_constants([str(street_bag), "--file", file, "--sections", "fit"])
