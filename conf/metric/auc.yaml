kind: auc # the area under the ROC curve; for more classes, the mean of each against the rest
