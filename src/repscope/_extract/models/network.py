"""A model that is ready to run, whatever it came from."""

import inspect
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from repscope._base import Fix, InputError, Note, listing
from repscope._extract.inputs import Entry, Feed, Output
from repscope._extract.wrappers import innermost

OUTPUT = "output"  # the layer that is a module's own result
# Building a model uses torch's one global generator, and transformers patches torch while it loads.
_BUILDING = threading.Lock()
_ANY_NUMBER = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_VIDEO = "pixel_values_videos"
# transformers sets this on a model once it has added hooks of its own, which it never removes.
_HOOKED = "_output_capturing_hooks_installed"


@dataclass
class TorchNetwork:
    root: Any  # the module whose parts are the layers that can be chosen
    tower: Any  # the part of it that these inputs pass through
    entry: Callable[..., Any]  # what to call
    fingerprint: Callable[[], str]
    provenance: dict[str, Any]
    hidden_states: bool = False  # whether it reports them, as transformers models do
    defaults: list[str] = field(default_factory=list)  # the modules to read where there are none
    unloaded: list[str] = field(default_factory=list)  # weights that the checkpoint lacks
    named: bool = False  # loaded here, so that its errors are ours to explain
    notes: list[Note] = field(default_factory=list)
    aliases: dict[str, Any] = field(default_factory=dict)  # modules under names that `root` does not give
    wrapper: Any = None  # a peft model around `root`
    reads_head: bool = False  # whether a classifier's own result is asked for
    spared: dict[str, Any] = field(default_factory=dict)  # options that skip work which no layer needs

    def __post_init__(self) -> None:
        self.locate()
        self.model_type = str(getattr(getattr(self.tower, "config", None), "model_type", ""))
        self.takes = arguments(self.entry)
        # A wrapper takes anything and hands it on, so the module within it says what is needed.
        found = [one for one in _parameters(innermost(self.entry)) if one.kind not in _ANY_NUMBER]
        self.positional = [one.name for one in found if one.kind is not one.KEYWORD_ONLY]
        self.required = [one.name for one in found if one.default is one.empty]
        self.optional = [one.name for one in found if one.default is None]

    def locate(self) -> None:
        """Find the type and the device that inputs must have."""
        weights = [p for p in self.tower.parameters() if p.is_floating_point()]
        self.dtype = weights[0].dtype if weights else None
        # Weights that wait on disk have the device "meta", and the loader's hooks then move the inputs.
        self.device = weights[0].device if weights and not weights[0].is_meta else None

    def __call__(self, feed: Feed) -> tuple[Any, tuple[Any, ...]]:
        """The model's output, and its hidden states if it reports them."""
        given = feed.kwargs
        if self.hidden_states and _VIDEO in self.takes and "pixel_values" not in self.takes:
            given = {_VIDEO if key == "pixel_values" else key: value for key, value in given.items()}
        kwargs = {key: self.place(value) for key, value in given.items() if self.wants(key)}
        args = [self.place(value) for value in feed.args]
        if not self.hidden_states:
            return self._call_module(args, kwargs), ()
        kwargs |= {option: value for option, value in self.spared.items() if option in self.takes}
        if self.model_type == "vit_mae":
            # It orders patches by this noise even when it masks none.
            pixels, patches = kwargs.get("pixel_values", *args[:1]), self.tower.base_model.embeddings
            count = patches.patch_embeddings.num_patches
            kwargs["noise"] = torch.arange(count, device=pixels.device).expand(len(pixels), -1)
        # Some adapters work in the wrapper, which expects tokens. The others are inside the modules.
        wrapped = self.wrapper is not None and self.entry is self.root and "input_ids" in self.takes
        entry = self.wrapper if wrapped else self.entry
        output = entry(*args, **kwargs, output_hidden_states=True, return_dict=True)
        states = getattr(output, "hidden_states", None) or getattr(output, "encoder_hidden_states", None)
        return output, tuple(states or ())

    def _call_module(self, args: list[Any], kwargs: dict[str, Any]) -> Any:
        try:
            return self.entry(*args, **kwargs)
        except TypeError as error:
            given = {*self.positional[: len(args)], *kwargs}
            if missing := [name for name in self.required if name not in given]:
                raise InputError(
                    f"The model takes {listing(self.required)}, but the inputs lack {listing(missing)}. Pass "
                    "a dict with these names, or a dataset of tuples in this order."
                ) from error
            raise

    def wants(self, key: Entry) -> bool:
        """A dataset's labels and ids are not for the model."""
        if isinstance(key, int) or key in self.takes or not self.takes:
            return key != "labels" or not self.hidden_states
        return "**" in self.takes and not self.hidden_states and not hasattr(self.root, "timm_model")

    def place(self, value: Any) -> Any:
        if not isinstance(value, Output):
            return value
        floating = value.data.is_floating_point()
        return value.to(device=self.device, dtype=self.dtype if floating else None)

    @property
    def outermost(self) -> Any:
        return self.root if self.wrapper is None else self.wrapper

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Eval mode, without gradients or random masks. Afterwards the model is as it was."""
        modules = list(self.outermost.modules())
        hooks = {module: set(module._forward_hooks) for module in modules}
        unmarked = [module for module in modules if _HOOKED not in vars(module)]
        with ExitStack() as undo, torch.no_grad():
            undo.callback(_unhook, unmarked, hooks)
            for module in modules:
                undo.callback(setattr, module, "training", module.training)
            undo.callback(self.outermost.train, self.outermost.training)  # a module may undo work in it
            self.outermost.eval()
            if self.model_type == "vit_mae":
                undo.callback(setattr, self.tower.config, "mask_ratio", self.tower.config.mask_ratio)
                self.tower.config.mask_ratio = 0.0
            yield


def _unhook(unmarked: list[Any], before: dict[Any, set[int]]) -> None:
    """Remove the hooks that transformers has added since, and its marks."""
    marked = [module for module in unmarked if _HOOKED in vars(module)]
    for module in marked:
        delattr(module, _HOOKED)
    if marked:
        for module, hooks in before.items():
            for key in set(module._forward_hooks) - hooks:
                del module._forward_hooks[key]


def shared_name(name: str) -> str:
    """A model's name for the provenance, which others get to read. Of a folder, only its own name."""
    is_path = os.path.isabs(name) or os.path.isdir(name)
    return os.path.basename(os.path.abspath(name)) if is_path else name


def arguments(entry: Callable[..., Any]) -> set[str]:
    """The names that a module or method takes, with "**" if it takes any; empty where that is unknown."""
    return {"**" if one.kind is one.VAR_KEYWORD else one.name for one in _parameters(entry)}


def _parameters(entry: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(getattr(entry, "forward", entry)).parameters.values())
    except (TypeError, ValueError):
        return []


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw weights from `seed`, on the CPU whatever the device, and leave the caller's generator alone."""
    with _BUILDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**64)
        yield


def move(model: Any, device: Any, dtype: Any = None, copier: Callable[[Any], Any] | None = None) -> Any:
    """The model on this device, in this type; or a copy of it, if `copier` is given. None changes nothing."""
    try:
        moved = copier(model) if copier else model
        if dtype is not None:
            _cast(moved, dtype)
        return moved.to(device=device)
    except (RuntimeError, ValueError, TypeError) as error:
        fix = "Leave device and dtype out, or move the model yourself."
        if isinstance(error, torch.OutOfMemoryError):
            fix = (
                f"Use {Fix(dtype='bfloat16')}, another device, or {Fix(device='auto')} with the model's name."
            )
        raise InputError(f"The model cannot be put on {device} ({_first_line(error)}). {fix}") from error


def _cast(model: Any, dtype: Any) -> None:
    """`Module.to` would drop imaginary parts, and round rotary frequencies until far positions are wrong."""
    frequencies = {id(buffer) for name, buffer in model.named_buffers() if name.endswith("inv_freq")}

    def convert(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_complex():
            return tensor.to(torch.promote_types(dtype, torch.complex64))
        if id(tensor) in frequencies:
            return tensor.to(torch.promote_types(dtype, torch.float32))
        return tensor.to(dtype) if tensor.is_floating_point() else tensor

    model._apply(convert)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:120]


def as_device(name: str) -> torch.device:
    """The device as its tensors name it: "cuda" is "cuda:0", so that equal devices compare equal."""
    try:
        trial = torch.zeros(1, device=name)
        trial.cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        usable = ["cpu", *(f"cuda:{place}" for place in range(torch.cuda.device_count()))]
        if torch.backends.mps.is_available():
            usable.append("mps")
        raise InputError(
            f"device is {name!r}, which torch cannot use here ({_first_line(error)}). It can use "
            f"{listing(usable)}."
        ) from error
    return trial.device
