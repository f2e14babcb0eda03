"""One self-contained page about a model's scores and its data."""

from export.report.page import write_report

__all__ = ["write_report"]
