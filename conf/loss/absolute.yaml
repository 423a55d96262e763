kind: absolute # |prediction − y|, which aims at the median
