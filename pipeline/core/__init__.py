"""Models, regularizers, training and selection. No I/O."""
