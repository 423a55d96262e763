kind: none # for an objective that brings its own
