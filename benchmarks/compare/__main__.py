"""Compare the default method with its peers on public recordings, and print Markdown tables."""

import argparse
import json
import sys
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks.compare import costs, plot, tables
from benchmarks.compare.accuracy import accuracy
from benchmarks.compare.entrants import ENTRANTS
from benchmarks.compare.tasks import ANYHOW, SETS, Task


def compare(name: str, options: argparse.Namespace) -> dict[str, dict]:
    """The remounted copy of a set costs what the set does, so it is only scored, with one seed."""
    task, is_copy = Task.load(options.data, name), name.endswith(ANYHOW)
    entrants = [entrant for entrant in ENTRANTS if entrant.needs <= task.sensors]
    folder = options.out / name
    folder.mkdir(parents=True, exist_ok=True)
    measured = {} if is_copy else costs.measure(entrants, task, folder)
    results = {}
    for entrant in entrants:
        print(f"{name}: {entrant.name}", file=sys.stderr)
        seeds = range(1 if is_copy else options.seeds)
        scores = [accuracy(entrant, task, seed, folder, options.reuse) for seed in seeds]
        results[entrant.name] = {"accuracy": scores} | measured.get(entrant.name, {})
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of recordings/")
    parser.add_argument("--out", type=Path, default=Path("dist/comparison"))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, metavar="SET")
    parser.add_argument("--seeds", type=int, default=3)
    reuse = "whose accuracy to take from an earlier run into --out"
    parser.add_argument("--reuse", choices=["none", "peers", "all"], default="none", help=reuse)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # the network's epochs are fixed
    with threadpool_limits(1):
        results = {name: compare(name, options) for name in options.sets}
    (options.out / "results.json").write_text(json.dumps(results, indent=1))
    plot.draw(results, [entrant.name for entrant in ENTRANTS], options.out / "comparison.png")
    print(tables.markdown(results))


if __name__ == "__main__":
    main()
