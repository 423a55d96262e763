"""The packaged Hydra config groups."""
