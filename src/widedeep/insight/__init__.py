"""What models do on rows: comparisons with intervals."""
