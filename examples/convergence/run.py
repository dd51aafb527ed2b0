"""Run study.toml with and without the first token, judge its criteria, and draw the figure.

    python run.py pairs.csv --out results

The table has the columns id, image (a path relative to the table) and text, and at least 1,000 rows.
"""

import argparse
import shutil
import tomllib
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import repscope as rs
from repscope.study.headline import headline

Study = dict[str, Any]

ALPHA = 0.05
ALPHAS = (0.01, ALPHA, 0.1)
KEPT, LEFT_OUT = "kept", "left-out"  # the first token
NEIGHBOURS = [f"mknn:k={k}" for k in (10, 20, 50, 100)]
BANDWIDTHS = [f"cka-rbf:sigma={sigma}" for sigma in (0.1, 0.5, 2, 5)]
UNBIASED_BANDWIDTHS = [f"{metric},unbiased=true" for metric in BANDWIDTHS]
TITLES = {"cka": "Linear CKA", "cka-unbiased": "Unbiased CKA", "mknn:k=10": "Mutual kNN"}
CURVES = (  # first token, column, label, colour, line
    (LEFT_OUT, "raw", "raw", "#E69F00", "-"),
    (LEFT_OUT, "calibrated", "calibrated", "#0072B2", "-"),
    (KEPT, "calibrated", "calibrated, first token kept", "#0072B2", "--"),
    (LEFT_OUT, "untrained_right", "untrained, calibrated", "#009E73", "-"),
    (LEFT_OUT, "chance", "chance", "#777777", ":"),
)


def without_first_token(study: Study) -> Study:
    """The language models get the default. The vision models keep their setting, and so their features."""
    shared = dict(study)
    setting = {"skip_first": shared.pop("skip_first")}
    return shared | {"left": {name: model | setting for name, model in study["left"].items()}}


def sweep(study: Study) -> Study:
    """Each k and bandwidth, on the most rows and without the untrained models."""
    trained = {name: model | {"untrained_control": False} for name, model in study["right"].items()}
    metrics = [*NEIGHBOURS, *BANDWIDTHS, *UNBIASED_BANDWIDTHS]
    return study | {"metrics": metrics, "rows": [max(study["rows"])], "right": trained}


def rises(trend: pd.Series, score: str) -> bool:
    return bool(trend[f"{score}_rho"] > 0 and trend[f"{score}_pvalue"] <= ALPHA)


def vanishes(trend: pd.Series) -> bool | str:
    is_gone, is_halved = not rises(trend, "calibrated"), bool(trend.calibrated_slope < trend.raw_slope / 2)
    return is_gone if rises(trend, "raw") and is_gone == is_halved else "undecided"


def trends_of(metrics: list[str], trends: pd.DataFrame) -> list[pd.Series]:
    return [trends.set_index("metric").loc[str(rs.metrics.get(metric))] for metric in metrics]


def judge(trends: pd.DataFrame) -> pd.Series:
    """Statements 1 to 5, for one convention, number of rows and alpha."""
    cka, unbiased, mknn = trends_of(list(TITLES), trends)
    return pd.Series(
        {
            "1 raw cka rises": rises(cka, "raw"),
            "2 its rise vanishes": vanishes(cka),
            "3 mknn rises": rises(mknn, "calibrated"),
            "4 cka-unbiased rises": rises(unbiased, "calibrated"),
            "5 the gains rise": rises(unbiased, "gain") and rises(mknn, "gain"),
        }
    )


def judge_sweep(trends: pd.DataFrame) -> pd.Series:
    """Statements 7 to 10, for one convention and alpha, with a verdict for each k or bandwidth."""
    neighbours, unbiased = trends_of(NEIGHBOURS, trends), trends_of(UNBIASED_BANDWIDTHS, trends)
    narrowest, *wider = trends_of(BANDWIDTHS, trends)
    return pd.Series(
        {
            "7 mknn rises": [rises(trend, "calibrated") for trend in neighbours],
            "8 no pair at 0.1": narrowest.significant == 0,
            "9 rbf's rise vanishes": [vanishes(trend) for trend in wider],
            "10 unbiased rbf rises": [rises(trend, "calibrated") for trend in unbiased],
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
            for first_token, column, label, colour, line in CURVES:
                means = shown[shown.first_token == first_token].groupby("right")[column].mean()
                panel.plot(names, means[models], color=colour, ls=line, marker="o", ms=3, label=label)
            panel.set_title(f"{title}, {size:,} rows", fontsize=10)
            panel.spines[["top", "right"]].set_visible(False)
    figure.supylabel("score of the best layer pair, mean over vision models", fontsize=10)
    axes[-1, 1].set_xlabel("Pythia model")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure


def run(studies: dict[str, Study], part: str, out: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The results and trends of both conventions. All share one folder, so nothing is extracted twice."""
    tables, headlines = [], []
    for first_token, study in studies.items():
        tables.append(rs.run_study(study, out).assign(first_token=first_token))
        headlines.append(headline(out, ALPHAS).assign(first_token=first_token))  # from the stored nulls
        shutil.copy(out / "report.html", out / f"{part}-first-token-{first_token}.html")
    results, trends = pd.concat(tables), pd.concat(headlines).query("side == 'right'")
    results.to_csv(out / f"{part}-results.csv", index=False)
    trends.to_csv(out / f"{part}-trends.csv", index=False)
    return results, trends


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--seed", type=int, default=0, help="of the samples and the permutations")
    options = parser.parse_args()

    warnings.simplefilter("ignore", rs.DataWarning)  # there are many, and the reports hold them all
    study = tomllib.loads(Path(__file__).with_name("study.toml").read_text("utf-8"))
    study |= {"table": options.table, "rng": options.seed}
    studies = {KEPT: study, LEFT_OUT: without_first_token(study)}

    results, trends = run(studies, "main", options.out)
    draw(results, list(study["right"])).savefig(options.out / "convergence.png", dpi=110)
    verdicts = trends.groupby(["first_token", "rows", "alpha"]).apply(judge)
    is_steady = verdicts.groupby(["first_token", "rows"]).nunique().eq(1).all(axis=1)
    print(verdicts.to_string(), "6 the same at each alpha", is_steady.to_string(), sep="\n\n", end="\n\n")

    _, trends = run({name: sweep(each) for name, each in studies.items()}, "sweep", options.out)
    print(trends.groupby(["first_token", "alpha"]).apply(judge_sweep).to_string())


if __name__ == "__main__":
    main()
