"""The gap measures of a dataset."""
