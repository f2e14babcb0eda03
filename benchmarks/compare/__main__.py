"""Compare the default method with its peers on public recordings, and print Markdown tables."""

import argparse
import json
import sys
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks.compare import costs, tables
from benchmarks.compare.entrants import ENTRANTS
from benchmarks.compare.scores import kept_counts, summary
from benchmarks.compare.tasks import SETS, TIMED, Task


def compare(name: str, options: argparse.Namespace) -> dict[str, dict]:
    task = Task.load(options.data, name)
    samples = max(spec.samples for spec in task.corpus.contract.sensors)
    entrants = [x for x in ENTRANTS if x.needs <= task.sensors and samples <= x.longest]
    entrants = [x for x in entrants if x.name in options.entrants]
    folder = options.out / name
    folder.mkdir(parents=True, exist_ok=True)
    measured = costs.measure(entrants, task, folder) if name in options.timed else {}
    results = {}
    for entrant in entrants:
        print(f"{name}: {entrant.name}", file=sys.stderr)
        seeds = range(options.seeds)
        counts = [kept_counts(entrant, task, seed, folder, options.reuse) for seed in seeds]
        results[entrant.name] = (summary(counts) if counts else {}) | measured.get(entrant.name, {})
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of recordings/")
    parser.add_argument("--out", type=Path, default=Path("dist/comparison"))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, metavar="SET")
    parser.add_argument("--seeds", type=int, default=3, help="0 measures only the costs")
    parser.add_argument("--timed", nargs="*", choices=SETS, default=TIMED, metavar="SET")
    everyone = [entrant.name for entrant in ENTRANTS]
    parser.add_argument("--entrants", nargs="+", choices=everyone, default=everyone)
    reuse = "whose accuracy to take from an earlier run into --out"
    parser.add_argument("--reuse", choices=["none", "peers", "all"], default="none", help=reuse)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # the network's epochs are fixed
    with threadpool_limits(1):
        results = {name: compare(name, options) for name in options.sets}
    (options.out / "results.json").write_text(json.dumps(results, indent=1))
    print(tables.markdown(results, options.entrants))


if __name__ == "__main__":
    main()
