"""Transformers with a peft adapter such as LoRA, as objects and as saved folders."""

import copy
import warnings
from dataclasses import dataclass, replace
from typing import Any

import torch
import transformers

from repscope._base import InputError, Note, in_context, listing
from repscope._base.optional import require
from repscope._extract.models import heads
from repscope._extract.models.network import TorchNetwork
from repscope._extract.models.repository import Repository
from repscope._extract.models.untrained import untrained
from repscope._extract.wrappers import innermost, learns_prompt

ADAPTER_CONFIG = "adapter_config.json"
_PREFIX = "base_model.model."  # of the names of an adapter's weights
_TASKS = {
    "CAUSAL_LM": "AutoModelForCausalLM",
    "SEQ_2_SEQ_LM": "AutoModelForSeq2SeqLM",
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "TOKEN_CLS": "AutoModelForTokenClassification",
    "QUESTION_ANS": "AutoModelForQuestionAnswering",
}
_LABEL_WEIGHTS = ("classifier.weight", "classifier.out_proj.weight", "_head.out_proj.weight", "score.weight")
_FULL_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


def unwrap(network: TorchNetwork) -> TorchNetwork:
    """The transformer within a peft model. Its modules keep their names in the wrapper too."""
    wrapper, model = network.root, innermost(network.root)
    if model is wrapper:
        return network
    notes = list(network.notes)
    if learns_prompt(wrapper) and wrapper.active_peft_config.peft_type != "PREFIX_TUNING":
        count = wrapper.active_peft_config.num_virtual_tokens
        notes.append(
            Note(
                "virtual-tokens",
                f"The adapter puts {count} virtual tokens before each text, which are pooled too.",
            )
        )
    kinds = sorted({config.peft_type.value for config in wrapper.peft_config.values()})
    return replace(
        network,
        root=model,
        tower=model,
        entry=model,
        wrapper=wrapper,
        aliases={name: part for name, part in wrapper.named_modules() if part is not model},
        provenance={**network.provenance, "adapter": ", ".join(kinds)},
        notes=notes,
    )


def untrained_with_adapter(model: Any) -> tuple[Any, list[Note]]:
    """A fresh transformer, under a fresh adapter if it had one."""
    fresh, notes = untrained(innermost(model))
    if innermost(model) is not model:
        fresh = _fresh_adapter(fresh, model.peft_config[model.active_adapters[0]])
    return fresh, notes


def _fresh_adapter(model: Any, config: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # peft reports how it adjusts the configuration
        return require("peft", extra=None).get_peft_model(model, copy.deepcopy(config))


@dataclass
class SavedAdapter:
    repository: Repository
    base: Repository
    config: Any
    weights: dict[str, torch.Tensor]

    @classmethod
    def find(cls, repository: Repository) -> "SavedAdapter | None":
        if not repository.file(ADAPTER_CONFIG):
            return None
        if repository.is_folder and any(repository.file(name) for name in _FULL_WEIGHTS):
            raise InputError(
                f"{repository.name} holds an adapter beside a whole model, into which it may be merged. "
                "If so, move the adapter's files away. If not, give them a folder of their own."
            )
        peft = require("peft", extra=None, purpose=f"The adapter {repository.name}")
        with repository.loading("adapter"):
            config = peft.PeftConfig.from_pretrained(repository.name, revision=repository.revision)
            weights = peft.load_peft_weights(repository.name, device="cpu", revision=repository.revision)
        fix = (
            f"Set base_model_name_or_path in its {ADAPTER_CONFIG}, or load it with peft and pass the module."
        )
        with in_context(f"The adapter {repository.name} needs its base model. ", f" {fix}"):
            if not config.base_model_name_or_path:
                raise InputError("It names none.")
            base = Repository.locate(config.base_model_name_or_path, config.revision, repository.settings)
        return cls(repository, base, config, weights)

    def model_class(self, config: Any) -> Any:
        """The class that the adapter was trained on, since the names of its weights fit no other.

        None means the model without a head. `config` gets the number of labels of the adapter's head.
        """
        for name, weight in self.weights.items():
            if name.endswith(_LABEL_WEIGHTS):
                config.num_labels = len(weight)
        if self.config.task_type in _TASKS:
            return getattr(transformers, _TASKS[self.config.task_type])
        recorded = (self.config.auto_mapping or {}).get("base_model_class", "")
        if kind := heads.transformers_class(recorded, config):
            return kind
        kind = heads.saved_class(config)
        has_head = kind and any(
            name.startswith(f"{_PREFIX}{kind.base_model_prefix}.") for name in self.weights
        )
        return kind if has_head else None

    def attach(self, model: Any, missing: list[str], fresh: bool) -> tuple[Any, list[str]]:
        """The model under the adapter, and the weights that neither of them has."""
        self._fit_vocabulary(model)
        if fresh:
            return _fresh_adapter(model, self.config), []
        peft = require("peft", extra=None)
        # Of weights that do not fit, peft at most warns, and the base model would run as if it were tuned.
        with self.repository.loading("adapter"), warnings.catch_warnings(action="ignore"):
            wrapped = peft.PeftModel.from_pretrained(
                model, self.repository.name, revision=self.repository.revision, torch_device="cpu"
            )
            needed = peft.get_peft_model_state_dict(wrapped, save_embedding_layers=False).keys()
        possible = needed | wrapped.state_dict().keys()  # it may also hold the base model's embeddings
        if strays := sorted((needed - self.weights.keys()) | (self.weights.keys() - possible)):
            raise InputError(
                f"The adapter {self.repository.name} does not fit the {type(model).__name__} of "
                f"{self.base.name}: only one of them has {listing(strays, 3)}. Load it with peft on the "
                "class that it was trained on, and pass the module."
            )
        return wrapped, [name for name in missing if _PREFIX + name not in self.weights]

    def _fit_vocabulary(self, model: Any) -> None:
        """An adapter that was trained with added tokens holds the larger table."""
        for name, module in model.named_modules():
            if isinstance(module, torch.nn.Embedding):
                for path in (f"{_PREFIX}{name}.weight", f"{_PREFIX}{name}.base_layer.weight"):
                    if path in self.weights and len(self.weights[path]) != module.num_embeddings:
                        model.resize_token_embeddings(len(self.weights[path]), mean_resizing=False)
                        return
