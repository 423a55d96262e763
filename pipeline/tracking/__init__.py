"""The record of a study. The only importer of MLflow, which it loads only when needed."""
