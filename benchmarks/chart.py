"""Chart the error against ε from the first two tables that run.py put in docs/benchmarks.md.

python benchmarks/chart.py
"""

from collections import defaultdict

from matplotlib import pyplot
from regenerate import PAGE, TABLE


def main() -> None:
    tables = [body for command, body in TABLE.findall(PAGE.read_text()) if "run.py" in command]
    curves = defaultdict(list)
    for table in tables[:2]:
        for line in table.strip().splitlines()[2:]:
            name, epsilon, _, tvd3, *_ = line.strip("| ").split(" | ")
            curves[name] = sorted([*curves[name], (float(epsilon), float(tvd3))])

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
    figure.savefig(PAGE.with_name("error.svg"), metadata={"Date": None})
    print("![tvd3 against ε for each table](error.svg)")


if __name__ == "__main__":
    main()
