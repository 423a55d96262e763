# Boosted trees, grown by LightGBM. A tree has at most `depth` levels and `width` leaves.
kind: boosting
leaf_rows: 5 # the fewest training rows in a leaf
column_share: 0.7 # of the features, that each tree may use
row_share: 0.8 # of the training rows, that each tree is grown on
random_splits: false # try one random threshold for each feature, in place of all
scaling: robust # which keeps each input's order, and so changes no tree
by_size: # defaults from this many rows on; later entries amend earlier ones
  - rows: 0
    trials: 32
    space:
      depth: 3,6,10
      width: 4,8,16,32
      lam: tag(log,interval(1e-2,300))
      iterations: tag(log,interval(100,500))
      lr: tag(log,interval(0.02,0.2))
  - rows: 5000
    trials: 16
    space:
      depth: 4,8,16
      width: 8,16,32,64
      iterations: tag(log,interval(200,800))
      lr: tag(log,interval(0.03,0.15))
