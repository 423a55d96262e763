"""Sweep, select, reproduce and predict: the only place where the parts meet."""
