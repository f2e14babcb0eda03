"""The default method beside its peers: same folds, same run, one thread."""
