"""The `occam` command: arguments, progress and exit codes."""
