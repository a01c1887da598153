"""The table of models, and which files a set of options stands for."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from featmatch_ros.errors import InputError
from featmatch_ros.files import read_bytes, sha256
from featmatch_ros.models.extractors.aliked import Aliked
from featmatch_ros.models.extractors.base import Extractor
from featmatch_ros.models.extractors.builtin import load_builtin
from featmatch_ros.models.extractors.superpoint import SuperPoint
from featmatch_ros.models.graph.builder import Weights
from featmatch_ros.models.lightglue.weights import WIDTH, LightGlueWeights, is_folded, load_lightglue
from featmatch_ros.models.weights import official
from featmatch_ros.models.weights.checkpoint import MAX_BYTES, read_checkpoint
from featmatch_ros.models.weights.official import Official
from featmatch_ros.settings import Settings

log = logging.getLogger(__name__)
T = TypeVar("T")

_PACKAGE = Path(__file__).parents[1]
# Installing puts the built-in model inside the package; a checkout has it beside the builder.
BUILTIN = _PACKAGE / "builtin" if (_PACKAGE / "builtin").is_dir() else _PACKAGE.parent / "engines/builtin"


@dataclass(frozen=True)
class Row:
    """One model: what makes its extractor from weights, and where its two checkpoints come from."""

    network: Callable[[Weights], Extractor]
    extractor: Official | Path
    matcher: Official | Path


MODELS = {
    "superpoint": Row(SuperPoint, official.SUPERPOINT, official.SUPERPOINT_LIGHTGLUE),
    "aliked": Row(Aliked, official.ALIKED, official.ALIKED_LIGHTGLUE),
    "builtin": Row(load_builtin, BUILTIN / "extractor.safetensors", BUILTIN / "matcher.safetensors"),
}
# A tensor that only this model's extractor has.
TELLING_TENSORS = {"aliked": "block1.conv1.weight", "builtin": "convSa.weight"}


def _sources(name: str, settings: Settings) -> list[Official | Path]:
    """The extractor's file and the matcher's. The user's own replace the table's."""
    row = MODELS[name]
    extractor = settings.extractor_onnx or settings.extractor_weights
    matcher = settings.matcher_onnx or settings.matcher_weights
    return [
        Path(given).expanduser() if given else default
        for given, default in ((extractor, row.extractor), (matcher, row.matcher))
    ]


def _read_part(path: Path, role: str) -> Weights:
    """A file may hold a whole pipeline's tensors, as glue-factory's do, with each role's under its name."""
    weights = read_checkpoint(path)
    own = {name.removeprefix(f"{role}."): w for name, w in weights.items() if name.startswith(f"{role}.")}
    return own or weights


def _model_of_extractor(path: Path) -> str:
    weights = _read_part(path, "extractor")
    return next((name for name, tensor in TELLING_TENSORS.items() if tensor in weights), "superpoint")


def _model_of_matcher(path: Path) -> str:
    """LightGlue's tensors tell only the size of its descriptors, and whether it is stored as ours is."""
    weights = _read_part(path, "matcher")
    projection = weights.get("input_proj.weight", weights.get("input_projection.weight"))
    if projection is None or projection.shape[1:] == (WIDTH,):
        return "superpoint"
    if is_folded(weights):
        return "builtin"
    if official.is_intact(official.ALIKED_LIGHTGLUE, path):
        return "aliked"
    raise InputError(
        f"{path} matches descriptors of {projection.shape[-1]} numbers, and does not say whose. Name the "
        "extractor that it was trained with: --model aliked, --model builtin or --extractor-weights"
    )


def choose_model(settings: Settings) -> tuple[str, str]:
    """The model's name, and why."""
    official.folders(settings.weights)  # refuses a folder that does not exist, whatever the model
    if settings.model != "auto":
        return settings.model, "as asked"
    sources = _sources("superpoint", settings)
    extractor, matcher = sources
    if isinstance(extractor, Path) and not settings.extractor_onnx:
        return _model_of_extractor(extractor), f"by the tensors of {extractor.name}"
    if settings.extractor_onnx or settings.matcher_onnx:
        return "superpoint", "the default for ONNX files; choose another with the model option"
    if isinstance(matcher, Path):
        return _model_of_matcher(matcher), f"by the tensors of {matcher.name}"
    for source in sources:
        assert isinstance(source, Official)
        # What another program has left in torch hub is no consent to a non-commercial licence.
        path = official.find(source, settings.weights, torch_hub=False)
        if path is None or not official.is_intact(source, path):
            return "builtin", (
                f"the official {source.name} is not on this machine. For SuperPoint "
                "(non-commercial) run: featmatch build --model superpoint"
            )
    return "superpoint", "its official weights are on this machine"


def download_model(settings: Settings) -> None:
    """Bring the official checkpoints that these options need into the cache."""
    for source in _sources(choose_model(settings)[0], settings):
        if isinstance(source, Official):
            official.download(source, settings.weights)


def _locate(source: Official | Path, model: str, weights: str) -> Path:
    if isinstance(source, Path):
        return source
    path = official.find(source, weights)
    if path is None:
        searched = " or ".join(map(str, official.folders(weights)))
        raise InputError(
            f"{source.name} is not in {searched}. To download it, run: featmatch build --model {model}"
        )
    if not official.is_intact(source, path):
        raise InputError(
            f"{path} is not the official {source.name}: its SHA-256 differs. Delete it and run "
            f"`featmatch build --model {model}`, or pass a checkpoint of your own as "
            "--extractor-weights or --matcher-weights"
        )
    return path


def model_files(name: str, settings: Settings) -> list[Path]:
    """The extractor's file and the matcher's, on this machine."""
    return [_locate(source, name, settings.weights) for source in _sources(name, settings)]


def _identity(source: Official | Path, name: str, settings: Settings) -> str:
    path = _locate(source, name, settings.weights)
    return f"{name}:{sha256(read_bytes(path, MAX_BYTES))[:12]}"


def extractor_identity(name: str, settings: Settings) -> str:
    """The model's name and the start of its extractor file's SHA-256, which stored features carry."""
    return _identity(_sources(name, settings)[0], name, settings)


def matcher_identity(name: str, settings: Settings) -> str:
    """The model's name and the start of its matcher file's SHA-256."""
    return _identity(_sources(name, settings)[1], name, settings)


class Model:
    """An extractor and a matcher, found on disk. Each is read when first asked for."""

    def __init__(self, settings: Settings) -> None:
        self.name, reason = choose_model(settings)
        log.info("model %s: %s", self.name, reason)
        self.extractor_path, self.matcher_path = model_files(self.name, settings)

    def _load(self, path: Path, role: str, load: Callable[[Weights], T]) -> T:
        weights = _read_part(path, role.split()[-1])
        try:
            return load(weights)
        except InputError as error:
            raise InputError(f"{path} is not {role} for model {self.name}: {error}") from error

    @cached_property
    def extractor(self) -> Extractor:
        """The extractor, with its weights."""
        return self._load(self.extractor_path, "an extractor", MODELS[self.name].network)

    @cached_property
    def matcher(self) -> LightGlueWeights:
        """The matcher's weights."""
        return self._load(self.matcher_path, "a matcher", load_lightglue)

    @cached_property
    def extractor_hash(self) -> str:
        """The SHA-256 of the extractor's file, which keys its engines."""
        return sha256(read_bytes(self.extractor_path, MAX_BYTES))

    @cached_property
    def matcher_hash(self) -> str:
        """The SHA-256 of the matcher's file."""
        return sha256(read_bytes(self.matcher_path, MAX_BYTES))
