"""The optimizers, the one training step, the loop around it, and the metrics."""
