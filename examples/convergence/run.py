"""Run study.toml with and without caption length as a control, judge its criteria, and draw the figure.

    python run.py pairs.csv --out results

The table has the columns id, image (a path relative to the table) and text, and at least 1,000 rows.
"""

import argparse
import shutil
import tomllib
import warnings
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import repscope as rs
from repscope.study.headline import headline

ALPHA = 0.05
PLAIN, BEYOND = "none", "length"
TITLES = {"cka": "Linear CKA", "cka-unbiased": "Unbiased CKA", "mknn:k=10": "Mutual kNN"}
CURVES = (  # control, column, label, colour, line
    (PLAIN, "raw", "raw", "#E69F00", "-"),
    (PLAIN, "calibrated", "calibrated", "#0072B2", "-"),
    (BEYOND, "calibrated", "calibrated, beyond length", "#0072B2", "--"),
    (PLAIN, "untrained_right", "untrained, calibrated", "#009E73", "-"),
    (PLAIN, "chance", "chance", "#777777", ":"),
)


def token_counts(table: Path, model: str) -> pd.Series:
    from transformers import AutoTokenizer

    texts = pd.read_csv(table, dtype=str, index_col="id").text
    tokens = AutoTokenizer.from_pretrained(model)(texts.tolist()).input_ids
    return pd.Series(map(len, tokens), index=texts.index, name="length")


def judge(trends: pd.DataFrame) -> pd.Series:
    """The statements of study.toml, from the headline at one number of rows and one control."""
    cka, unbiased, mknn = (trends.set_index("metric").loc[metric] for metric in TITLES)

    def rises(trend: pd.Series, score: str) -> bool:
        return bool(trend[f"{score}_rho"] > 0 and trend[f"{score}_pvalue"] <= ALPHA)

    is_gone, is_halved = not rises(cka, "calibrated"), bool(cka.calibrated_slope < cka.raw_slope / 2)
    is_decided = rises(cka, "raw") and is_gone == is_halved
    return pd.Series(
        {
            "1 raw cka rises": rises(cka, "raw"),
            "2 its rise vanishes": is_gone if is_decided else "undecided",
            "3 mknn rises": rises(mknn, "calibrated"),
            "4 cka-unbiased rises": rises(unbiased, "calibrated"),
            "5 the gains rise": rises(unbiased, "gain") and rises(mknn, "gain"),
        }
    )


def draw(results: pd.DataFrame, models: list[str]) -> Figure:
    """Each point is a mean over the vision models."""
    sizes = sorted(set(results.rows))
    figure = Figure(figsize=(9, 7), layout="constrained")
    axes = figure.subplots(len(sizes), len(TITLES), sharex=True, sharey="col", squeeze=False)
    names = [model.removeprefix("pythia-") for model in models]
    for size, row in zip(sizes, axes, strict=True):
        for (metric, title), panel in zip(TITLES.items(), row, strict=True):
            shown = results[(results.rows == size) & (results.metric == metric)]
            for control, column, label, colour, line in CURVES:
                means = shown[shown.control == control].groupby("right")[column].mean()
                panel.plot(names, means[models], color=colour, ls=line, marker="o", ms=3, label=label)
            panel.set_title(f"{title}, {size:,} rows", fontsize=10)
            panel.spines[["top", "right"]].set_visible(False)
    figure.supylabel("score of the best layer pair, mean over vision models", fontsize=10)
    axes[-1, 1].set_xlabel("Pythia model")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--seed", type=int, default=0, help="of the samples and the permutations")
    options = parser.parse_args()

    warnings.simplefilter("ignore", rs.DataWarning)  # there are many, and the reports hold them all
    study = tomllib.loads(Path(__file__).with_name("study.toml").read_text("utf-8"))
    study |= {"table": options.table, "rng": options.seed}
    lengths = token_counts(options.table, study["right"]["pythia-14m"]["model"])  # all share one tokenizer
    tables, headlines = [], []
    # Both run in one folder, so that the features are extracted once.
    for control, values in ((BEYOND, lengths), (PLAIN, None)):
        tables.append(rs.run_study(study | {"control": values}, options.out).assign(control=control))
        headlines.append(headline(options.out, [ALPHA]).assign(control=control))
        if control == BEYOND:
            shutil.copy(options.out / "report.html", options.out / "report-beyond-length.html")

    results, trends = pd.concat(tables), pd.concat(headlines).query("side == 'right'")
    results.to_csv(options.out / "both-results.csv", index=False)
    trends.to_csv(options.out / "both-trends.csv", index=False)
    draw(results, list(study["right"])).savefig(options.out / "convergence.png", dpi=110)
    print(trends.groupby(["control", "rows"]).apply(judge).to_string())


if __name__ == "__main__":
    main()
