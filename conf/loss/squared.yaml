kind: squared # (prediction − y)²
