kind: scorer
name: null # of a scikit-learn scorer; metric=average_precision is short for this
