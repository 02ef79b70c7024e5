"""What models do on rows: comparisons with intervals, drift, and the report."""
