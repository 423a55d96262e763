"""Copies of a study in MLflow and Optuna, written one way and safe to write again."""
