"""Draw the two pictures of the convergence study: the trends with size, and the tiny-bandwidth effect.

python figures.py study.toml results
"""

import argparse
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9")
PANELS = {"cka": "Linear CKA", "cka-unbiased": "Unbiased CKA", "mknn:k=10": "Mutual kNN, k = 10"}


def trends(results: pd.DataFrame, models: pd.DataFrame, controls: list[str]) -> plt.Figure:
    figure, axes = plt.subplots(1, len(PANELS), figsize=(10.5, 3.9), layout="constrained")
    for panel, (metric, title) in zip(axes, PANELS.items(), strict=True):
        rows = results[(results.metric == metric) & (results["aggregate"] == "max")]
        scores = models.join(rows.groupby("right")[["raw", "calibrated", "chance"]].mean())
        trained = scores.drop(controls).sort_values("size")
        for place, (family, members) in enumerate(trained.groupby("family")):
            colour, millions = COLOURS[place % len(COLOURS)], members["size"] / 1e6
            panel.plot(millions, members.raw, "o:", color=colour, mfc="white")
            panel.plot(millions, members.calibrated, "o-", color=colour, label=family)
        panel.plot([], [], "o:", color="black", mfc="white", label="raw")
        panel.plot([], [], "o-", color="black", label="calibrated")
        panel.plot(trained["size"] / 1e6, trained.chance, "x", color="grey", label="chance (raw)")
        panel.axhline(
            scores.calibrated[controls].mean(), color="grey", ls="--", label="untrained (calibrated)"
        )
        panel.set(title=title, xscale="log", xlabel="language model parameters (millions)", ylim=(0, None))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:g}"[0] in "25" else "")
        panel.tick_params(axis="x", which="both", length=3, pad=3)
        panel.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("best layer pair, mean over vision models")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=8, frameon=False)
    return figure


def bandwidth(results: pd.DataFrame, controls: list[str]) -> plt.Figure:
    rows = results[results.metric.str.startswith("cka-rbf:sigma=") & ~results.right.isin(controls)]
    rows = rows.assign(sigma=rows.metric.str.extract(r"sigma=([\d.]+)")[0].astype(float))
    unbiased, by_max = rows.metric.str.contains("unbiased"), rows["aggregate"] == "max"
    figure, panel = plt.subplots(figsize=(6.4, 4), layout="constrained")
    for chosen, score, style, colour, label in (
        (~unbiased & by_max, "raw", "o:", COLOURS[0], "raw, max"),
        (~unbiased & by_max, "chance", "x--", "grey", "chance, max"),
        (~unbiased & by_max, "calibrated", "o-", COLOURS[0], "calibrated, max"),
        (~unbiased & ~by_max, "calibrated", "s-", COLOURS[1], "calibrated, max-adjusted"),
        (unbiased & by_max, "calibrated", "D", COLOURS[2], "calibrated, max, unbiased"),
    ):
        means = rows[chosen].groupby("sigma")[score].mean()
        panel.plot(means, style, color=colour, label=label, mfc="none" if "-" not in style else colour)
    sigmas = sorted(set(rows.sigma))
    panel.set(xscale="log", xlabel="bandwidth σ", ylabel="RBF CKA, mean over pairs", ylim=(-0.03, 1.03))
    panel.set_xticks(sigmas, [f"{sigma:g}" for sigma in sigmas])
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False)
    return figure


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "study", type=Path, help="the study file, which gives each right model a family and a size"
)
parser.add_argument("results", type=Path, help="the folder of the finished study; the pictures go there too")
options = parser.parse_args()
right = tomllib.loads(options.study.read_text("utf-8"))["right"]
untrained = [name for name, model in right.items() if model.get("untrained")]
table = pd.read_csv(options.results / "results.csv")
trends(table, pd.DataFrame.from_dict(right, orient="index"), untrained).savefig(
    options.results / "convergence.png", dpi=110
)
bandwidth(table, untrained).savefig(options.results / "convergence-bandwidth.png", dpi=100)
