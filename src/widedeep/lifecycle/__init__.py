"""The daily loop: a gate for candidates, a registry of versions, and the refresh that joins them."""
