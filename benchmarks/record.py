"""Collects what the benchmarks measured, and writes it as JSON, as tables and as a chart."""

import json
import platform
from dataclasses import asdict, dataclass

from benchmarks.chart import draw
from gpushap.comparison.results import as_text
from gpushap.runtime.device import choose_device


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    target: str
    met: bool | None


class Record:
    def __init__(self, settings, smoke):
        import cpuinfo

        self.smoke, self.comparisons, self.figures, self.scaling = smoke, {}, [], []
        self.machine = {
            "device": choose_device("cuda").reason if settings.device == "cuda" else "the CPU",
            "cpu": cpuinfo.get_cpu_info()["brand_raw"],
            "threads": settings.threads,
            "python": platform.python_version(),
        }

    def figure(self, name, value, unit="", *, at_least=None, at_most=None):
        target, met = "", None
        if at_least is not None:
            target, met = f"at least {at_least:,}", bool(value >= at_least)
        if at_most is not None:
            target, met = f"at most {at_most:,}", bool(value <= at_most)
        self.figures.append(Figure(name, float(value), unit, target, None if self.smoke else met))

    def as_markdown(self):
        lines = ["**A smoke run: these numbers measure nothing.**", ""] if self.smoke else []
        lines += [", ".join(f"{key}: {value}" for key, value in self.machine.items()), ""]
        for name, (rows, results) in self.comparisons.items():
            lines += [f"{name}, {rows:,} rows", "```", as_text(results, rows), "```", ""]
        if self.scaling:
            lines += ["| Rows | Threads | Seconds | MB beyond input and output |", "|---|---|---|---|"]
            lines += [
                "| {rows:,} | {threads} | {seconds:.4f} | {megabytes:.0f} |".format(**s) for s in self.scaling
            ]
        lines += ["", "| Figure | Measured | Target | |", "|---|---|---|---|"]
        for figure in self.figures:
            value = f"{figure.value:,.0f}" if figure.value >= 100 else f"{figure.value:.3g}"
            verdict = {True: "met", False: "MISSED", None: ""}[figure.met]
            lines.append(f"| {figure.name} | {value} {figure.unit} | {figure.target} | {verdict} |")
        return "\n".join(lines) + "\n"

    def write(self, folder, with_chart=True):
        folder.mkdir(parents=True, exist_ok=True)
        everything = {
            "machine": self.machine,
            "smoke": self.smoke,
            "comparisons": {
                name: {"rows": rows, "results": list(map(asdict, results))}
                for name, (rows, results) in self.comparisons.items()
            },
            "scaling": self.scaling,
            "figures": list(map(asdict, self.figures)),
        }
        (folder / "results.json").write_text(json.dumps(everything, indent=2), encoding="utf-8")
        (folder / "results.md").write_text(self.as_markdown(), encoding="utf-8")
        if self.comparisons and with_chart:
            draw(everything, folder / "results.png")
