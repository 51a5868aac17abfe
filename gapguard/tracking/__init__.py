"""Thin adapters for Git, DVC and MLflow."""
