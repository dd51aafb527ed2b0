"""Loading a transformers model and its processor, by name or from a folder."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from repscope._errors import InputError
from repscope._extract.network import Network, as_device, seeded
from repscope._extract.settings import Settings
from repscope._optional import require


def from_name(model: Any, settings: Settings) -> Network:
    name = _locate(model, settings.revision)
    spread = settings.device == "auto"
    if spread:
        require("accelerate")
    else:
        device = as_device(settings.device or ("cuda" if torch.cuda.is_available() else "cpu"))
    # Left to itself, transformers takes the checkpoint's type, which is often float16.
    dtype = getattr(torch, settings.dtype or "float32")
    with _loading(name, "model", settings), seeded(settings.seed):
        config = transformers.AutoConfig.from_pretrained(name, **_source(settings))
        kind = _model_class(config)
        if settings.untrained:
            auto = {"trust_remote_code": settings.trust_remote_code} if hasattr(kind, "from_config") else {}
            loaded, missing = (
                (kind.from_config if auto else kind._from_config)(config, dtype=dtype, **auto),
                [],
            )
            if spread:
                _spread(loaded)
        else:
            options = {**_source(settings), "device_map": "auto" if spread else None}
            loaded, report = kind.from_pretrained(name, dtype=dtype, output_loading_info=True, **options)
            missing = sorted(report["missing_keys"])
        commit = None
        if not os.path.isdir(name):  # the hub's cache keeps files in a folder named for their commit
            found = transformers.utils.cached_file(name, "config.json", revision=settings.revision)
            commit = Path(found).parent.name
    if not spread:
        loaded.to(device)
    provenance = {"model": name, "revision": settings.revision, "commit": commit}
    fingerprint = partial(_fingerprint, name, commit)
    return Network(loaded, loaded, loaded, fingerprint, provenance, unloaded=missing, named=True)


def load_processor(name: str, modality: str, settings: Settings) -> Any:
    """The tokenizer, image processor or feature extractor that was saved with a model."""
    what = {"text": "tokenizer", "audio": "feature extractor"}.get(modality, "image processor")
    if not name:
        raise InputError(f"The model was not loaded from a name or folder. Pass its {what} as processor=.")
    with _loading(name, what, settings):
        if modality == "audio":
            return transformers.AutoFeatureExtractor.from_pretrained(name, **_source(settings))
        if modality != "text":
            # Always Pillow: torchvision resizes a little differently, and is not always installed.
            return transformers.AutoImageProcessor.from_pretrained(name, backend="pil", **_source(settings))
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **_source(settings))
    # Where the files are absent, transformers builds an empty tokenizer, to which all texts look alike.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"{name} has no tokenizer files. Save them there with tokenizer.save_pretrained().")
    return tokenizer


def _source(settings: Settings) -> dict[str, Any]:
    # With None in place of False, transformers would ask on the terminal.
    return {"revision": settings.revision, "trust_remote_code": settings.trust_remote_code}


def _locate(model: Any, revision: str | None) -> str:
    name = os.path.expanduser(os.fspath(model))
    if os.path.isdir(name):
        if revision is not None:  # transformers would ignore it, and every checkpoint would be the same
            raise InputError(
                f"revision is {revision!r}, but {name} is a folder. Give the checkpoint's folder."
            )
        if not os.path.isfile(os.path.join(name, "config.json")):
            raise InputError(f"The folder {name} has no config.json. Give one that save_pretrained() wrote.")
    elif os.path.exists(name):
        raise InputError(
            f"The model {name} is a file. Give a Hugging Face name or folder, or load the model in Python "
            "and pass the module to rs.extract."
        )
    elif isinstance(model, os.PathLike) or os.path.isabs(name) or name.startswith(".") or name.count("/") > 1:
        raise InputError(f"There is no folder {name}. Give a model's folder, or its name on the hub.")
    return name


def _model_class(config: Any) -> Any:
    """The model without a task head, where transformers has one for this configuration."""
    if type(config) in transformers.MODEL_MAPPING or "AutoModel" in getattr(config, "auto_map", {}):
        return transformers.AutoModel
    for auto in getattr(config, "auto_map", {}):
        if auto.startswith("AutoModel"):
            return getattr(transformers, auto)
    return getattr(transformers, (config.architectures or ["AutoModel"])[0], transformers.AutoModel)


def _spread(model: Any) -> None:
    from accelerate import dispatch_model, infer_auto_device_map

    places = infer_auto_device_map(model, no_split_module_classes=list(model._no_split_modules or ()))
    dispatch_model(model, places)


def _fingerprint(name: str, commit: str | None) -> str:
    files = [] if commit else sorted(path for path in Path(name).iterdir() if path.is_file())
    return commit or repr([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files])


@contextmanager
def _loading(name: str, what: str, settings: Settings) -> Iterator[None]:
    """Explain failures; and silence the report on unused heads, since missing weights are checked here."""
    logging = transformers.utils.logging
    watched = (
        sys.stderr is not None and sys.stderr.isatty() if settings.progress is None else settings.progress
    )
    level, hide_bars = logging.get_verbosity(), logging.is_progress_bar_enabled() and not watched
    logging.set_verbosity_error()
    if hide_bars:
        logging.disable_progress_bar()
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the hub, safetensors, tokenizers and torch each have their own kinds
        raise InputError(_explain(name, what, settings, error)) from error
    finally:
        logging.set_verbosity(level)
        if hide_bars:
            logging.enable_progress_bar()


def _explain(name: str, what: str, settings: Settings, error: Exception) -> str:
    reason = " ".join(str(error).split())
    if "trust_remote_code" in reason:
        return (
            f"{name} needs Python code from its own repository, which would run with all your rights. If you "
            "have read and trust it, pass trust_remote_code=True (--trust-remote-code)."
        )
    at = f" at revision {settings.revision!r}" if settings.revision else ""
    fix = "Check the name, your connection, and that you are logged in if it is private or gated."
    if isinstance(error, ImportError):
        fix = "Install what it names."
    elif os.path.isdir(name):
        fix = f"Check that the folder holds the whole {what}, as save_pretrained() writes it."
    return f"Cannot load the {what} of {name}{at}. {fix} The cause: {reason[:400] or type(error).__name__}"
