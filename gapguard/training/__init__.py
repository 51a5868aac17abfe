"""Recipes, the experiment that runs them, and where it runs."""
