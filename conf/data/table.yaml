kind: table
path: null  # CSV, TSV, aligned text, Parquet or Excel; text may be compressed
target: null  # the column to predict: its name, or its position (0 is the first, -1 the last)
test_path: null  # your own test rows
val_path: null  # your own validation rows, in place of folds
test_share: 0.2  # of the rows, held out for E_out when there is no test_path
seed: null  # picks those rows; by default the study's seed
weight: null  # a column of row weights, or balanced to make every class count alike
positive: null  # the one of two classes that F1 and precision are of; by default 1, true or yes, or else the rarer
task: auto  # or regression, binary, multiclass

# Columns, by name or position, to read otherwise than inferred.
numeric: []
categorical: []
date: []
drop: []
words: auto  # the most words of each text column that become inputs: 100; 0 uses none

# How the file is written. null infers it.
missing: []  # more cell values that mean "missing", such as -999
header: null  # true or false
skip_rows: null  # lines above the table
separator: null  # one character, or tab or space
decimal: null  # "." or ","
encoding: null  # such as cp1250 or shift_jis
sheet: null  # of a workbook, by name or position; null takes the first visible one with a table
day_first: null  # true reads 01/02/2024 as 1 February
