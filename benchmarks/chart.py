"""The chart of a benchmark run: each library's rate on each workload, and how gpushap scales."""

from matplotlib.figure import Figure

# Okabe and Ito's colours. A model's own library has one style, whichever it is.
STYLES = {
    "gpushap": ("#0072B2", "o"),
    "the model's library": ("#E69F00", "s"),
    "shap": ("#D55E00", "x"),
    "shap-cuda": ("#D55E00", "+"),
    "shapiq": ("#009E73", "^"),
    "woodelf": ("#CC79A7", "D"),
}


def draw(results, path):
    figure = Figure(figsize=(9, 1.6 + 0.34 * len(results["comparisons"]) + 2.4 * bool(results["scaling"])))
    figure.set_layout_engine("constrained")
    if results["scaling"]:
        top, bottom = figure.subfigures(2, height_ratios=[figure.get_figheight() - 2.4, 2.4])
        _scaling(*bottom.subplots(1, 2), results["scaling"])
    else:
        top = figure
    _rates(top.subplots(), results["comparisons"])
    title = "{device}; {cpu}, {threads} threads".format(**results["machine"])
    figure.suptitle("A smoke run, which measures nothing" if results["smoke"] else f"On {title}", size=10)
    figure.savefig(path, dpi=110)


def _rates(ax, comparisons):
    marks = {}
    for line, comparison in enumerate(comparisons.values()):
        sound = [result for result in comparison["results"] if result["fault"] is None]
        for result in sound:
            label = result["name"] if result["name"] in STYLES else "the model's library"
            colour, marker = STYLES[label]
            [marks[label]] = ax.plot(comparison["rows"] / result["seconds"], line, marker, color=colour)
        if len(sound) > 1:
            lead, place = min(r["ratio"] for r in sound[1:]), (comparison["rows"] / sound[0]["seconds"], line)
            ax.annotate(f"{lead:,.0f}×", place, (7, 0), textcoords="offset points", va="center", size=9)
    ax.set_yticks(range(len(comparisons)), list(comparisons))
    ax.set(xscale="log", xlabel="rows a second (×: gpushap's lead over the fastest peer)")
    ax.margins(x=0.1)
    ax.invert_yaxis()
    ax.grid(color="0.92")
    ax.legend(
        marks.values(), marks, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5, frameon=False, fontsize=9
    )


def _scaling(time_ax, memory_ax, points):
    for threads in sorted({point["threads"] for point in points}):
        own = [point for point in points if point["threads"] == threads]
        rows, label = [point["rows"] for point in own], f"{threads} thread{'s' * (threads > 1)}"
        time_ax.loglog(rows, [point["seconds"] for point in own], "o-", label=label)
        memory_ax.semilogx(rows, [point["megabytes"] for point in own], "o-")
    time_ax.set(xlabel="rows", ylabel="seconds")
    memory_ax.set(xlabel="rows", ylabel="MB beyond input and output", ylim=(0, None))
    time_ax.legend(frameon=False)
