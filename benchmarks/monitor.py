"""The cost of a monitor's step, over a forward pass of its inputs. Usage: python benchmarks/monitor.py"""

import torch
from measuring import best_times, print_machine, target
from transformers import BertConfig, BertModel

from repscope.torch import Monitor

ITEMS, CLASSES, VOCABULARY = 512, 10, 1000


def measure(depth: int, width: int, length: int) -> None:
    config = BertConfig(
        vocab_size=VOCABULARY,
        hidden_size=width,
        num_hidden_layers=depth,
        num_attention_heads=4,
        intermediate_size=4 * width,
    )
    model = BertModel(config).eval()
    tokens, labels = torch.randint(1, VOCABULARY, (ITEMS, length)), torch.arange(ITEMS) % CLASSES

    @torch.no_grad()
    def forward(batch_size: int) -> None:
        for batch in tokens.split(batch_size):
            model(batch)

    passes = {f"batches of {size}": lambda size=size: forward(size) for size in (16, 64, ITEMS)}
    steps = {
        "step": Monitor(model, tokens).step,
        "step with labels": Monitor(model, tokens, None, labels).step,
    }
    seconds = best_times(passes | steps)
    quickest = min(seconds[name] for name in passes)
    for name in steps:
        title = f"{name}, {depth} blocks of width {width}, {length} tokens"
        target(title, seconds[name] / quickest, 2, detail=f"x the quickest forward pass ({quickest:.2f} s)")


if __name__ == "__main__":
    print_machine()
    torch.manual_seed(0)
    measure(depth=2, width=64, length=16)
    measure(depth=2, width=128, length=32)
    measure(depth=4, width=256, length=32)
