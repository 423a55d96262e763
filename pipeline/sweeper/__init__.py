"""Occam as the sweeper of a Hydra app. hydra_plugins/occam_sweeper.py leads here."""
