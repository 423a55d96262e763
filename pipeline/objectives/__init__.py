"""What a prediction costs: losses with their links, metrics, and the errors' uncertainty."""
