"""YAML and overrides to checked settings. The only importer of Hydra."""
