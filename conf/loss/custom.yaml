kind: custom
function: null # FILE.py:NAME or MODULE:NAME
