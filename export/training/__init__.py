"""From labelled recordings to a model file, and to an honest score for it."""
