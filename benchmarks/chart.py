"""Chart the error against ε from the table that run.py prints.

python benchmarks/run.py TABLES SCORER --epsilons 0.3 1 3 10 | python benchmarks/chart.py OUT.svg
"""

import sys
from collections import defaultdict

from matplotlib import pyplot


def main(out: str) -> None:
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in sys.stdin)
    curves = defaultdict(list)
    for row in (dict(zip(header, cells, strict=True)) for cells in rows):
        curves[row["table"]].append((float(row["epsilon"]), float(row["tvd3"])))

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(7, 5), layout="constrained")
    axes.set_prop_cycle(color=[*pyplot.colormaps["tab10"].colors, "black"])
    for name, points in sorted(curves.items(), key=lambda item: -item[1][-1][1]):
        axes.loglog(*zip(*points, strict=True), marker="o", markersize=4, label=name)
    epsilons = sorted({epsilon for points in curves.values() for epsilon, _ in points})
    errors = [0.02, 0.05, 0.1, 0.2, 0.5]
    axes.set_xticks(epsilons, [f"{epsilon:g}" for epsilon in epsilons])
    axes.set_yticks(errors, map(str, errors))
    axes.minorticks_off()
    axes.set(xlabel="ε", ylabel="Mean distance of three-way marginals (tvd3)")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(out, metadata={"Date": None})


if __name__ == "__main__":
    main(sys.argv[1])
