"""The pre-merge gate: trend, trial, verdict and explanation."""
