"""From a partial spec and data to a model: inference of the spec, then the fit."""
