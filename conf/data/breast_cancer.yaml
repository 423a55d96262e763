kind: bundled
name: breast_cancer  # two classes, 569 rows
test_share: 0.2  # of the rows, held out for E_out
seed: null  # picks those rows; by default the study's seed
weight: null  # balanced makes every class count alike
positive: null  # the class that F1 and precision are of; by default 1
