"""Receptive fields on the standard USPS split. C is chosen on a fifth of the training images."""

import sys

from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from benchmarks.papers.common import data_folder, load_images, report
from fieldelm import MKELNClassifier, MSLRFClassifier

SEEDS = range(3)
MODELS = {
    "ELM-LRF": (MSLRFClassifier((4,), n_maps=28, pool=3, stride=1), 96.2),
    "ELM-MSLRF": (MSLRFClassifier((3, 5), n_maps=14, pool=3, stride=1), None),
    "MKELN": (MKELNClassifier(14, 14, stride=1, n_landmarks=2000), 96.7),
    "MKELN without global fields or mask": (
        MKELNClassifier(28, 0, stride=1, mask_level=1e-9, n_landmarks=2000),
        None,
    ),
}


def measure(name, model, target, train, test):
    validation = ShuffleSplit(1, test_size=0.2, random_state=0)
    search = GridSearchCV(model.set_params(random_state=0), {"C": [1e1, 1e2, 1e3]}, cv=validation)
    best = search.set_params(refit=False).fit(*train).best_params_
    models = (clone(model).set_params(random_state=seed, **best) for seed in SEEDS)
    scores = [each.fit(*train).score(*test) for each in models]
    return report(f"USPS, {name}", scores, target, f"C = {best['C']:g}")


def main():
    train, test = load_images(data_folder(__doc__), "usps")
    results = [measure(name, *entry, train, test) for name, entry in MODELS.items()]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
