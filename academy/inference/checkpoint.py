"""Finding a model, in a folder or on the Hugging Face Hub, and reading its weights."""

import importlib
from pathlib import Path
from types import ModuleType

from academy.errors import AcademyError
from academy.inference.config import Config, read_config, read_json
from academy.inference.weights import Weights
from academy.invocation import python_command

_SINGLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_FLOATS = ("BF16", "F16", "F32")
_TEXT_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
)


def require_package(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        install = python_command(
            "-m", "pip", "install", "huggingface-hub", "safetensors", "tokenizers"
        )
        raise AcademyError(f"Running a model needs {name}: run `{install}`.") from None


class Checkpoint:
    """Making one fetches the small files alone, so that a model is refused before its download."""

    def __init__(self, model: str) -> None:
        self._hub_name = None if _is_local(model) else model
        self.folder = _download(model, *_TEXT_FILES) if self._hub_name else Path(model).expanduser()
        if not self.folder.is_dir():
            raise AcademyError(
                f"There is no folder {self.folder}. A model is a folder or a hub name."
            )
        self.config: Config = read_config(self.folder / "config.json")

    def load_weights(self) -> Weights:
        """In bf16, whichever float type they are stored in."""
        safetensors = require_package("safetensors")
        folder = self.folder
        if self._hub_name:
            folder = _download(self._hub_name, "model*.safetensors", _INDEX)
        try:
            weights = Weights.empty(self.config)
        except (MemoryError, ValueError):
            raise AcademyError("The model's weights do not fit in this machine's memory.") from None
        wanted = dict(weights.tensors())
        for path in _weight_files(folder):
            try:
                with safetensors.safe_open(path, framework="numpy") as file:
                    for name in wanted.keys() & file.keys():
                        stored, place = file.get_slice(name), wanted.pop(name)
                        _check_tensor(
                            path, name, stored.get_dtype(), stored.get_shape(), place.shape
                        )
                        place[...] = file.get_tensor(name)
            except safetensors.SafetensorError as error:
                raise AcademyError(
                    f"{path} is truncated or damaged ({error}). Delete it and download it again."
                ) from error
        if wanted:
            raise AcademyError(f"The checkpoint in {folder} has no tensor {next(iter(wanted))}.")
        return weights


def _is_local(model: str) -> bool:
    return model.startswith((".", "/", "~")) or model.count("/") > 1 or Path(model).exists()


def _download(name: str, *patterns: str) -> Path:
    """The hub's client shows progress, and falls back on its cache when there is no network."""
    hub = require_package("huggingface_hub")
    try:
        return Path(hub.snapshot_download(name, allow_patterns=list(patterns)))
    except (hub.errors.RepositoryNotFoundError, hub.errors.HFValidationError) as error:
        raise AcademyError(
            f"{name!r} is neither a folder nor a model that you can read on the Hugging Face Hub. "
            "For a gated model, accept its terms there and run `hf auth login`."
        ) from error
    # Which exceptions a broken connection raises depends on the client's HTTP library.
    except Exception as error:
        raise AcademyError(
            f"Cannot download {name} from the Hugging Face Hub ({type(error).__name__}). Check the "
            "network and the name, or give --model a folder that holds the model."
        ) from error


def _weight_files(folder: Path) -> list[Path]:
    names = [_SINGLE]
    if (folder / _INDEX).exists() and not (folder / _SINGLE).exists():
        shards = read_json(folder / _INDEX).get("weight_map")
        if not isinstance(shards, dict):
            raise AcademyError(f"{folder / _INDEX} has no 'weight_map'.")
        names = sorted(set(map(str, shards.values())))
    for name in names:
        if not (folder / name).is_file():
            raise AcademyError(
                f"{folder} has no {name}. The engine reads safetensors weights only. If a "
                "download was cut short, run the command again with a network."
            )
    return [folder / name for name in names]


def _check_tensor(
    path: Path, name: str, dtype: str, shape: list[int], expected: tuple[int, ...]
) -> None:
    if dtype not in _FLOATS:
        raise AcademyError(f"{path}: {name} is {dtype}. The engine reads {', '.join(_FLOATS)}.")
    if tuple(shape) != expected:
        raise AcademyError(
            f"{path}: {name} has shape {tuple(shape)}, but config.json implies {expected}."
        )
