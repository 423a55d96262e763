kind: loo  # exact for closed-form models; networks take at most 256 rows
stratify: true  # keep the shares of the classes in the test rows
