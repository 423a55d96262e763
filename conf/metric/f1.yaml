kind: f1 # of data.positive; for more than two classes, the mean of each against the rest
