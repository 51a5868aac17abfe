"""The gap measures of a dataset, and how a release changes them."""
