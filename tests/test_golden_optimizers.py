"""The update rules against TensorFlow's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tables import cases

from widedeep.spec import Adagrad, Adam, Ftrl, Sgd
from widedeep.training.optimizers import RULES, initial_slots, settings_of

OPTIONS = {
    "learning_rate": "rate",
    "initial_accumulator_value": "initial_accumulator",
    "l1_regularization_strength": "l1",
    "l2_regularization_strength": "l2",
    "beta_1": "beta1",
    "beta_2": "beta2",
}
SLOTS = {"mean": "m", "square": "v", "velocity": "momentum"}
KINDS = {"ftrl": Ftrl, "adagrad": Adagrad, "adam": Adam, "sgd": Sgd}


def translated(kind, config):
    options = {OPTIONS.get(key, key): value for key, value in config.items()}
    return kind(**{key: value for key, value in options.items() if key in kind.model_fields})


@pytest.mark.parametrize(("name", "case"), [(name, case) for name in KINDS for case in cases(name)])
def test_rule_follows_tensorflow(name, case):
    case = cases(name)[case]
    optimizer, weights = translated(KINDS[name], case["config"]), np.float32(case["initial_weights"])
    slots = initial_slots(optimizer, np.zeros_like(weights))  # TensorFlow's slots ignore the starting weights
    for number, step in enumerate(case["steps"]):
        indices, gradient = step.get("indices", range(len(weights))), np.zeros_like(weights)
        np.add.at(gradient, indices, np.float32(step["grad"]))
        rows = np.unique(indices)
        gathered = {slot: array[rows] for slot, array in slots.items()}
        weights[rows], new = RULES[name](weights[rows], gradient[rows], gathered, settings_of(optimizer), number)
        assert_allclose(weights, step["weights"], atol=1e-5)
        assert_array_equal(weights == 0, np.equal(step["weights"], 0))
        for slot, array in slots.items():
            array[rows] = new[slot]
            if name != "sgd" or case["config"]["momentum"]:
                assert_allclose(array, step[SLOTS.get(slot, slot)], rtol=1e-5, atol=1e-5)


def test_ftrl_keeps_weights_that_it_did_not_make():
    optimizer, weights = Ftrl(rate=0.1, l1=0.5, l2=0.3), np.float32([0.7, -0.2, 0])
    after, _ = RULES["ftrl"](weights, 0 * weights, initial_slots(optimizer, weights), settings_of(optimizer), 0)
    assert_allclose(after, weights, atol=1e-6)


def test_adamw_decays_weights_and_adam_does_not():
    weights = np.float32([1.0])
    for name, expected in ("adam", 1), ("adamw", 1 - 0.5 * 0.01):
        optimizer = Adam(name=name, rate=0.5)
        after, _ = RULES[name](weights, 0 * weights, initial_slots(optimizer, weights), settings_of(optimizer), 0)
        assert_allclose(after, expected)
