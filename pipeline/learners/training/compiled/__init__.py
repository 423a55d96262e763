"""The CPU kernel: the built-in network's twin in Numba, with the same bits on every processor.

It uses only IEEE operations in a fixed order. How the work is blocked depends on the processor,
and changes no bit.
"""
