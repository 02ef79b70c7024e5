"""Frozen encoders, which turn texts and images into vectors, and the cache of what they gave."""
