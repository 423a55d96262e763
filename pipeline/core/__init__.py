"""What all parts share: settings, splits, trials, losses, metrics and a study's result."""
