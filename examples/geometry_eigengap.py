"""The same small change barely turns an eigenvector that has a gap, and turns one with almost none by 45°.

python examples/geometry_eigengap.py [PICTURE.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import repscope as rs

change = np.array([[0, 0.1], [0.1, 0]])
for a in (np.diag([3.0, 1]), np.diag([1.0001, 1])):
    print(rs.geometry.perturbation(a, a + change), end="\n\n")

gaps = np.linspace(0.01, 2, 200)
results = [rs.geometry.perturbation(a, a + change) for a in (np.diag([1 + gap, 1]) for gap in gaps)]

figure = Figure(figsize=(8, 3), layout="constrained")
values, vectors = figure.subplots(1, 2)
values.plot(gaps, [result.shifts[0] for result in results], color="#0072B2", label="moved")
values.plot(gaps, [result.weyl_bound for result in results], "--", color="grey", label="Weyl allows")
vectors.plot(gaps, [result.sin_theta for result in results], color="#0072B2", label="turned")
vectors.plot(gaps, [r.davis_kahan_bound for r in results], "--", color="grey", label="Davis–Kahan allows")
vectors.axvspan(0, max(r.gap for r in results if r.vacuous), color="#E69F00", alpha=0.2, label="vacuous")
for axes, name in ((values, "Shift of the top eigenvalue"), (vectors, "sin θ of the top eigenvector")):
    axes.set(xlabel="Gap between the two eigenvalues", ylabel=name, ylim=(0, None))
    axes.legend(frameon=False, loc="center right")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "geometry-eigengap.png", dpi=100)
