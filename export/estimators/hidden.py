"""The hidden layer's former home."""

from export.estimators.oselm import RandomHiddenLayer as RandomHiddenLayer
