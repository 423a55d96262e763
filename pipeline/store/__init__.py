"""The record: one folder for each study, which holds only JSON, plain arrays and the report."""
