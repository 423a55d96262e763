"""The overfitting experiments. Each has a file with `run(settings) -> Result`."""
