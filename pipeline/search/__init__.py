"""Proposing trials. The only importer of Optuna."""
