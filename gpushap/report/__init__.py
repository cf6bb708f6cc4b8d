"""One self-contained HTML page about a result."""

from gpushap.report.page import write_report

__all__ = ["write_report"]
