"""The last step of training on a log: a shift of the logits that makes the mean score the latest rate of positives.

The last steps' noise leaves the mean score a few percent off, and the rate itself drifts.
"""

from dataclasses import replace

import numpy as np

from widedeep.data.rows import Rows
from widedeep.features.encoder import Encoder
from widedeep.features.label import Label
from widedeep.network.architecture import Network, Weights
from widedeep.network.inference import Loaded, compute_logits
from widedeep.training.metrics import sigmoid

ENOUGH = 10_000
"""Rows of the rarer class: they give its rate to about 1%."""
DOUBT = 300
"""With only this many, half of the shift is made: the rest is as likely their noise."""


def calibrated(encoder: Encoder, weights: Weights, rows: Rows) -> Label:
    label, clock = encoder.label, encoder.clock
    if not (clock and label.task == "binary" and encoder.spec.training.calibrate) or encoder.spec.negatives.sampled:
        return label
    times, positive = rows.column(clock.times), rows.column(label.positive)
    rarer = np.sort(times[positive == (positive.mean() < 0.5)])
    rows = rows.where(times >= (rarer[-ENOUGH] if len(rarer) > ENOUGH else -np.inf))
    rate = rows.column(lambda block: label.weights(block) * label.positive(block)).sum()
    rate /= rows.column(label.weights).sum() or 1
    if not (0 < rate < 1 and (shares := rows.sample.column(label.weights)).any()):
        return label

    network = Loaded.of(Network.of(encoder), weights)
    logits = rows.sample.column(lambda block: compute_logits(network, encoder.encode([block])))[:, 0].astype(float)
    shift = 0.0
    for _ in range(20):  # the mean's logit moves no faster than the shift, so this can't overshoot
        mean = np.clip(np.average(sigmoid(logits + shift), weights=shares), 1e-12, 1 - 1e-12)
        shift += np.log(rate / (1 - rate) * (1 - mean) / mean)
    return replace(label, shift=label.shift + float(shift) * len(rarer) / (len(rarer) + DOUBT))
