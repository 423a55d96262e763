# Your own training function, as objective=FILE.py:NAME names it. Its arguments are keys under space.
kind: function
build: null
scaling: standard # of a fold's inputs; or robust, or none
by_size:
  - rows: 0
    trials: 32
