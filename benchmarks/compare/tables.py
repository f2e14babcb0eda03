"""The results as Markdown."""

from collections.abc import Iterator
from statistics import mean

from benchmarks.compare.changes import AS_RECORDED, CHANGES

COSTS = {
    "training_s": "Training, s",
    "latency_us": "Latency, µs",
    "update_us": "Update, µs",
    "file_mb": "File, MB",
    "memory_mb": "Memory, MB",
}
HEADINGS = ["Entrant", "Accuracy, %", *map(str.capitalize, CHANGES), *COSTS.values()]


def mean_accuracy(result: dict, change: str = AS_RECORDED) -> float:
    return mean(scores[change] for scores in result["accuracy"])


def markdown(results: dict[str, dict[str, dict]]) -> str:
    return "\n".join(line for item in results.items() for line in _table(*item))


def _table(name: str, results: dict[str, dict]) -> Iterator[str]:
    yield f"### {name}\n"
    rows = [[entrant, *_cells(result)] for entrant, result in results.items()]
    used = [column for column in zip(HEADINGS, *rows, strict=True) if any(column[1:])]
    headings, *rows = zip(*used, strict=True)
    for row in (headings, ["---", *["---:"] * (len(headings) - 1)], *rows):
        yield f"| {' | '.join(row)} |"
    yield ""


def _cells(result: dict) -> list[str]:
    by_seed = [scores[AS_RECORDED] for scores in result["accuracy"]]
    span = f" ({min(by_seed):.1f} to {max(by_seed):.1f})" if len(by_seed) > 1 else ""
    changed = [f"{mean_accuracy(result, change):.1f}" for change in CHANGES]
    costs = [_figure(result[key]) if key in result else "" for key in COSTS]
    return [f"{mean(by_seed):.1f}{span}", *changed, *costs]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
