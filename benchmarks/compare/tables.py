"""The results as Markdown."""

from collections.abc import Iterator, Sequence

from benchmarks.compare.changes import AS_RECORDED, CHANGES

COSTS = {
    "training_s": "Training, s",
    "latency_us": "Latency, µs",
    "classify_us": "`classify`, µs",
    "file_mb": "File, MB",
    "memory_mb": "Memory, MB",
}
Results = dict[str, dict[str, dict]]  # by set, then by entrant


def _accuracy(result: dict) -> str:
    if "accuracy" not in result:
        return ""
    return "{:.1f} ({:.1f} to {:.1f})".format(result["accuracy"][AS_RECORDED], *result["interval"])


def _changed(result: dict, change: str) -> str:
    return f"{result['accuracy'][change]:.1f}" if change in result.get("accuracy", ()) else ""


def markdown(results: Results, entrants: Sequence[str]) -> str:
    accuracies = [
        [name, *(_accuracy(rows.get(x, {})) for x in entrants)] for name, rows in results.items()
    ]
    costs = [
        [name, entrant, *(_changed(result, change) for change in CHANGES)]
        + [_figure(result[key]) if key in result else "" for key in COSTS]
        for name, rows in results.items()
        for entrant, result in rows.items()
        if "latency_us" in result
    ]
    headings = ["Set", "Entrant", *map(str.capitalize, CHANGES), *COSTS.values()]
    return "\n".join([*_table(["Set", *entrants], accuracies), "", *_table(headings, costs)])


def _table(headings: list[str], rows: list[list[str]]) -> Iterator[str]:
    for row in (headings, ["---"] * len(headings), *rows):
        yield f"| {' | '.join(row)} |"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
