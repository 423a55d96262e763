"""Every setting, as frozen dataclasses that import nothing heavy."""
