kind: auto  # kfold, but holdout above 50,000 rows or with data.val_path
folds: 5  # of kfold
share: 0.2  # of the rows, for D_v in a holdout
repeats: 1  # times the rows are dealt afresh
stratify: true  # keep the shares of the classes in every part
group: null  # a column whose equal values stay on one side of every split
# A column that orders the rows: train on the past, test on the latest.
time: auto  # the date that the rows are sorted by, if any; null splits at random
