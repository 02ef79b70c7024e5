"""Ten steps of a real Estimator, through our features, our feed and our compiled step."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tables import block_of, cases, fitted, golden
from test_golden_optimizers import translated

from widedeep.network.architecture import Network
from widedeep.network.inference import Loaded, compute_logits
from widedeep.network.naming import by_name, packed
from widedeep.spec import Adagrad, Ftrl
from widedeep.training.feed import Feed, Lesson
from widedeep.training.state import State, plan_and_dials
from widedeep.training.step import train_steps

BATCH = 8
INPUTS = {"age/value": 1, "color/indicator": 4, "item/embedding": 3, "score/value": 1, "tags/embedding": 2}


def renamed(weights):
    """TensorFlow's arrays under our saved names."""
    named = {}
    for name, array in weights.items():
        array, (stem, part) = np.float32(array), name.split("/")
        if name == "hidden0/kernel":
            rows = np.split(array, np.cumsum(list(INPUTS.values()))[:-1])
            named |= {f"first_layer/{each}": piece for each, piece in zip(INPUTS, rows, strict=True)}
        elif stem == "wide":
            named["wide_bias" if part == "bias" else f"wide/{part}/ids"] = array
        elif stem == "embedding":
            named[f"embeddings/{part}/embedding"] = array
        else:
            named[f"layers/{2 if stem == 'logits' else stem[-1]}/{part.removeprefix('moving_')}"] = array
    return named


def set_up(case, scale=1):
    """`scale` converts the optimizers from mean gradients to the summed gradients of that many rows."""
    data = golden("joint_training")["datasets"][case["dataset"]]
    columns = {name: [cell for batch in data["train"] for cell in batch[name]] for name in data["holdout"]}
    features = {
        "age": {"kind": "number", "scale": "none"},
        "score": {"kind": "number", "scale": "none"},
        "color": {"kind": "category", "vocabulary": range(4), "deep": "indicator"},
        "item": {"kind": "category", "vocabulary": range(7), "dimension": 3},
        "tags": {"kind": "category", "vocabulary": range(6), "dimension": 2, "pooling": case["tags_combiner"]},
    }
    wide, deep = translated(Ftrl, case["wide_optimizer"]), translated(Adagrad, case["deep_optimizer"])
    powers = {"initial_accumulator": 2, "l1": 1, "l2": 1, "beta": 1, "epsilon": 1}
    wide, deep = ({k: v * scale ** powers[k] if k in powers else v for k, v in each} for each in (wide, deep))
    layers = {"layers": [8, 4], "dropout": 0, "l2": 0, "gates": False, "averaging": False, "optimizer": deep}
    layers |= {"batch_norm": case["batch_norm"], "batch_norm_momentum": 0.999}
    settings = {"deep": layers, "wide.optimizer": wide, "embeddings.optimizer": deep, "training.start_at_mean": False}
    task = case["task"].replace("3class", "multiclass")
    encoder, block = fitted(features, columns | {"y": columns[case["label"]]}, task=task, **settings)
    network = Network.of(encoder)
    state = State.start(packed(renamed(case["initial_weights"]), network.architecture, encoder.layout), encoder.spec)
    return data, columns, encoder, encoder.encode([block]), network, state


def take_steps(case, steps, scale=1):
    data, columns, encoder, encoded, network, state = set_up(case, scale)
    sizes = [len(batch["age"]) for batch in data["train"]]
    weights = np.array(columns["weight"]) if case["use_example_weights"] else np.ones(encoded.rows)
    if scale == 1 and case["loss_reduction"] != "sum":  # a batch's mean is its sum with each weight over the rows
        weights = weights / np.repeat(sizes, sizes)
    feed = Feed(
        Lesson(encoded, np.array(columns[case["label"]]), weights, 0 * weights), network.architecture.tables, BATCH
    )
    plan, dials = plan_and_dials(network, encoder.spec)
    for number, expected in enumerate(case["steps"][:steps]):
        rows = np.minimum(np.arange(number * BATCH, (number + 1) * BATCH), encoded.rows)
        if not case["batch_norm"]:
            logits = compute_logits(Loaded.of(network, state.weights), encoded)[rows[: sizes[number]]]
            assert_allclose(logits, expected["logits"], atol=1e-5)
        state, losses = train_steps(plan, dials, state, feed.stack(feed._lesson, rows[None]).examples, 1)
        assert_allclose(losses[0] / scale, expected["loss"], rtol=1e-5, atol=1e-5)
    return data, encoder, network, jax.device_get(state)


@pytest.mark.parametrize("case", cases("joint_training"))
def test_ten_steps_follow_the_estimator(case):
    case = cases("joint_training")[case]
    data, encoder, network, state = take_steps(case, 10)

    ours, theirs = by_name(state.weights, encoder.layout), renamed(case["final_weights"])
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        assert_allclose(ours[name], expected, atol=1e-5, err_msg=name)
        if name.startswith("wide"):
            assert_array_equal(ours[name] == 0, expected == 0)
    for slot in "accumulator", "linear":
        ours = by_name({name: slots[slot] for name, slots in state.slots.items() if slot in slots}, encoder.layout)
        theirs = renamed({name: slots[slot] for name, slots in case["final_slots"].items() if slot in slots})
        for name, expected in theirs.items():
            assert_allclose(ours[name], expected, rtol=1e-5, atol=1e-5, err_msg=name)

    held_out = encoder.encode([block_of(encoder, data["holdout"])])
    assert_allclose(compute_logits(Loaded.of(network, state.weights), held_out), case["holdout_logits"], atol=1e-5)


def test_the_documented_conversion_of_tensorflow_settings():
    """Only the last batch is short, so the first nine need no change of row weights."""
    state = take_steps(cases("joint_training")["base"], 9, scale=BATCH)[-1]
    assert state.step == 9
