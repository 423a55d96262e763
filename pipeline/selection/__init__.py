"""Choosing among fits, and weighing that choice. Nothing here knows what model made them."""
