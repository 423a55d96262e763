"""Where format 1 models look for their loader."""
