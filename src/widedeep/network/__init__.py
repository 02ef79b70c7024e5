"""The model as mathematics: its weights, its forward pass and its losses."""
