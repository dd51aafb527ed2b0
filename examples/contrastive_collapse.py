"""Without its repelling term, a contrastive loss collapses a network's features. A monitor shows it happen.

    python examples/contrastive_collapse.py [PICTURE.png]

The digits ship with scikit-learn (UCI Optical Recognition of Handwritten Digits; Alpaydin and Kaynak).
"""

import sys
from collections import OrderedDict
from collections.abc import Callable

import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample, normalize

from repscope.torch import Monitor, spectral_contrastive_loss

WATCHED, BATCH, UPDATES = 512, 128, 200
RADIUS = 2.0  # features lie on a sphere, or attraction alone would only make them grow

pixels, digits = load_digits(return_X_y=True)
images = torch.tensor(pixels, dtype=torch.float32).reshape(-1, 1, 8, 8) / 16
watched, training = images[:WATCHED], images[WATCHED:]


def augmented(batch: Tensor) -> Tensor:
    """Each image slightly moved, turned and stretched, with noise."""
    maps = torch.eye(2, 3) + 0.1 * torch.randn(len(batch), 2, 3)
    moved = grid_sample(batch, affine_grid(maps, batch.shape, align_corners=False), align_corners=False)
    return moved + 0.1 * torch.randn_like(moved)


def attraction(a: Tensor, b: Tensor) -> Tensor:
    return -2 * (a * b).sum(dim=1).mean()


def train(loss: Callable[[Tensor, Tensor], Tensor]) -> Monitor:
    torch.manual_seed(0)
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU())
    model = nn.Sequential(OrderedDict(encoder=encoder, features=nn.Linear(128, 32)))
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
    monitor = Monitor(model, watched, "features", labels=digits[:WATCHED])
    monitor.step(0)
    for update in range(1, UPDATES + 1):
        batch = training[torch.randperm(len(training))[:BATCH]]
        a, b = (RADIUS * normalize(model(augmented(batch))) for _ in range(2))
        optimiser.zero_grad()
        loss(a, b).backward()
        optimiser.step()
        if update % 10 == 0:
            monitor.step(update)
    return monitor


monitors = {"whole loss": train(spectral_contrastive_loss), "attraction alone": train(attraction)}
panels = ["participation_ratio", "rankme", "relative_radius", "cdnv"]
figure = Figure(figsize=(11, 3), layout="constrained")
for axes, panel in zip(figure.subplots(1, len(panels)), panels, strict=True):
    for (name, monitor), colour in zip(monitors.items(), ("#0072B2", "#D55E00"), strict=True):
        monitor.plot(axes, panel=panel, label=name, color=colour, legend=False)
keys = dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
figure.legend(keys.values(), keys, loc="outside lower center", ncols=3, frameon=False)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "contrastive-collapse.png", dpi=100)

for name, monitor in monitors.items():
    print(name, monitor.to_frame().set_index("step")[panels].iloc[[0, -1]].round(3), sep="\n")
