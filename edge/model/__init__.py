"""The model file and the model that runs from it."""
