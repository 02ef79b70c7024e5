"""A trained model: scoring with it, watching its inputs, saving and loading it."""
