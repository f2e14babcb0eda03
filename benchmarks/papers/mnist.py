"""MKELN on all of MNIST, learned in chunks. The settings were fixed before any run."""

import resource
import sys
import time

from benchmarks.papers.common import data_folder, load_images, report
from fieldelm import MKELNClassifier

CHUNK = 5000
MEMORY_LIMIT_GB = 4


def main():
    (images, labels), test = load_images(data_folder(__doc__), "mnist")
    model = MKELNClassifier(24, 24, stride=3, n_landmarks=4000, random_state=0)
    for start in range(0, len(images), CHUNK):
        model.partial_fit(images[start : start + CHUNK], labels[start : start + CHUNK])
        print(f"learned {start + CHUNK:,} images", file=sys.stderr)
    seconds = time.process_time()
    accuracy = model.score(*test)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    note = f"{seconds:.0f} CPU-s to train, peak {peak_gb:.1f} GB"
    return report("MNIST, MKELN", accuracy, 98.85, note) and peak_gb <= MEMORY_LIMIT_GB


if __name__ == "__main__":
    sys.exit(not main())
