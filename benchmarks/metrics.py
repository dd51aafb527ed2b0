"""Each metric on one pair of 1,024 x 256 layers, against passing its raw score as a function."""

import sys
from functools import partial

import numpy as np
from measuring import best_times, print_machine

import repscope as rs

K, FEW = 200, 9


def main() -> None:
    print_machine()
    generator = np.random.default_rng(0)
    latent = generator.standard_normal((1024, 16))  # correlated columns, which cka-depcols needs
    x, y = (
        latent @ generator.standard_normal((16, 256)) / 4 + generator.standard_normal((1024, 256))
        for _ in range(2)
    )
    print(f"The function is timed on {FEW} permutations and extrapolated to {K}.\n")
    print(f"{'metric':<18}{'raw, s':>8}{'calibrated, s':>15}{'over raw':>10}{'function over it':>18}")
    for name in sys.argv[1:] or [*rs.metrics.names(), "rsa:corr=kendall"]:
        metric = rs.metrics.get(name)
        function = rs.metrics.Custom(
            partial(rs.similarity, metric=metric), metric.bound, metric.lower_is_closer
        )
        t = best_times(
            {
                "raw": partial(rs.similarity, x, y, metric),
                "calibrated": partial(rs.compare, x, y, metric, permutations=K),
                "function": partial(rs.compare, x, y, function, permutations=FEW, alpha=0.5),
            },
            2,
        )
        gain = t["function"] / (FEW + 1) * (K + 1) / t["calibrated"]
        figures = f"{t['raw']:>8.3f}{t['calibrated']:>15.3f}{t['calibrated'] / t['raw']:>10.1f}{gain:>18.1f}"
        print(f"{name:<18}{figures}{'' if gain >= 5 else '  under 5'}", flush=True)


if __name__ == "__main__":
    main()
