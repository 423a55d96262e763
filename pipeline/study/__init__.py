"""Planning, searching, concluding and reproducing a study: the place where the parts meet."""
