kind: bundled
name: wine  # three classes, 178 rows
test_share: 0.2  # of the rows, held out for E_out
seed: null  # picks those rows; by default the study's seed
weight: null  # balanced makes every class count alike
