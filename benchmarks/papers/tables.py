"""The fuzzy systems and the incremental networks on small tables, with default settings."""

import sys

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit, cross_val_score

from benchmarks.papers.common import data_folder, load_table, report
from fieldelm import FuzzyClassifier, IIRVFLClassifier

CVH_TARGETS = {
    "multiple_features": 96,
    "dermatology": 96,
    "image_segmentation": 90.5,
    "iris": None,
    "forest_type": None,
}


def five_folds(model, table):
    """The mean over five stratified folds, for each of three seeds."""
    return [
        cross_val_score(
            clone(model).set_params(random_state=seed),
            table["X"],
            table["y"],
            cv=StratifiedKFold(5, shuffle=True, random_state=seed),
        ).mean()
        for seed in range(3)
    ]


def ten_splits(model, table):
    rows, labels = table["X"], table["y"]
    splits = StratifiedShuffleSplit(10, test_size=0.25, random_state=0).split(rows, labels)
    return np.array(
        [
            model.set_params(random_state=seed)
            .fit(rows[train], labels[train])
            .score(rows[test], labels[test])
            for seed, (train, test) in enumerate(splits)
        ]
    )


def fuzzy(folder, name, target):
    table = load_table(folder, name)
    views, systems = table["view"], len(table["view_names"]) + 1
    met = report(f"{name}, CVH", five_folds(FuzzyClassifier(views=views), table), target)
    for title, model in {
        "CVH without agreement": FuzzyClassifier(views=views, agreement=0),
        "RR-EL-FS": FuzzyClassifier(n_factors=0),
        "RR-EL-FS, as many rules as CVH": FuzzyClassifier(49 * systems, n_factors=0),
    }.items():
        report(f"{name}, {title}", five_folds(model, table))
    return met


def incremental(folder):
    table = load_table(folder, "image_segmentation")
    improved = ten_splits(IIRVFLClassifier(), table)
    greedy = ten_splits(IIRVFLClassifier(variant="i", refit=False), table)
    met = report("image_segmentation, II-RVFL", improved, 92.5)
    report("image_segmentation, I-RVFL", greedy)
    for title, model in {
        "I-RVFL, refitted": IIRVFLClassifier(variant="i"),
        "EI": IIRVFLClassifier(variant="ei", refit=False),
        "EI, refitted": IIRVFLClassifier(variant="ei"),
    }.items():
        report(f"image_segmentation, {title}", ten_splits(model, table))
    return report("image_segmentation, II-RVFL less I-RVFL", improved - greedy, 5) and met


def main():
    folder = data_folder(__doc__)
    results = [fuzzy(folder, name, target) for name, target in CVH_TARGETS.items()]
    return incremental(folder) and all(results)


if __name__ == "__main__":
    sys.exit(not main())
