"""Labelled recordings, gathered and checked for training."""

from export.datasets.dataset import Dataset, load_dataset

__all__ = ["Dataset", "load_dataset"]
