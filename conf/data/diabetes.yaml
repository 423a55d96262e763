kind: bundled
name: diabetes  # regression, 442 rows
test_share: 0.2  # of the rows, held out for E_out
seed: null  # picks those rows; by default the study's seed
