"""From a name or a folder to a model."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable
from importlib import resources
from pathlib import Path

from deepkit.configs.registry import Config
from deepkit.core.errors import short_traceback
from deepkit.files import FilePath
from deepkit.hub import checkpoint, images
from deepkit.hub.builder import Builder, Graph
from deepkit.hub.families import bert, gpt2, resnet, vit
from deepkit.hub.model import PretrainedModel
from deepkit.hub.settings import Settings
from deepkit.hub.source import CONFIG, Source
from deepkit.hub.vocabulary import read_tokenizer

_FAMILIES: dict[str, Callable[[Settings, Builder], Graph]] = {
    "bert": bert.bert,
    "dinov2": vit.dinov2,
    "distilbert": bert.distilbert,
    "gpt2": gpt2.gpt2,
    "resnet": resnet.from_transformers,
    "vit": vit.vit,
}
_TIMM = "timm"


@short_traceback
def load(
    name_or_folder: FilePath, *, labels: Iterable[str] | None = None, revision: str | None = None
) -> PretrainedModel:
    """Return a ResNet, ViT, DINOv2, GPT-2, BERT or DistilBERT with its published weights.

    Give its name on Hugging Face, with a branch, tag or commit as `revision` if you like, or a
    folder with config.json and model.safetensors. The model takes what its `preprocess` returns,
    and gives logits, or features if it has no head. With `labels`, it gets a new, untrained
    classifier for those classes instead. No pickle is opened, and no code from the files runs.

    >>> model = deepkit.hub.load("microsoft/resnet-50", labels=["ant", "bee"])  # doctest: +SKIP
    >>> model(model.preprocess("ant.jpg")).shape  # doctest: +SKIP
    (1, 2)
    """
    names = None if labels is None else _checked_labels(labels)
    source = Source(name_or_folder, revision)
    if source.find(CONFIG) is None:
        raise FileNotFoundError(f"The folder {source.name} has no {CONFIG}.")
    config = source.settings(CONFIG)
    family = _family(config)
    extras = _extras(source, config, family)  # first, since these files are small
    with checkpoint.opened(source) as tensors:
        build = _FAMILIES.get(family, resnet.from_timm)
        graph = build(config, Builder(tensors, None if names is None else len(names)))
        tensors.report_leftovers()
    if names is None and graph.classes:
        names = _published_labels(config, graph.classes)
    name = re.sub(r"[^\w.-]", "_", Path(source.name).absolute().name) or family
    return PretrainedModel(graph.inputs, graph.outputs, name, labels=names, **extras)


def _checked_labels(labels: Iterable[str]) -> list[str]:
    is_list = isinstance(labels, Iterable) and not isinstance(labels, (str, set, dict))
    if not is_list or not (names := [*map(str, labels)]):
        raise ValueError(f"`labels` must list the classes' names in order, but is {labels!r}.")
    return names


def _family(config: Settings) -> str:
    kind, architecture = config.get("model_type", kind=str), config.get("architecture", kind=str)
    if kind not in _FAMILIES and architecture not in resnet.TIMM:
        raise ValueError(
            f"{config.origin} describes the architecture {architecture or kind!r}, which "
            f"deepkit.hub doesn't build. It knows the model types {', '.join(_FAMILIES)}, and "
            f"timm's {', '.join(resnet.TIMM)}."
        )
    if config.get("auto_map"):
        raise ValueError(
            f"{config.origin} has an `auto_map`: the model is defined by code of its own, which "
            "deepkit never runs."
        )
    config.insist({"quantization_config": None, "pruned_heads": {}})
    return kind if kind in _FAMILIES else _TIMM


def _extras(source: Source, config: Settings, family: str) -> Config:
    """Return the arguments of a `PretrainedModel` that say how its data are prepared."""
    if family == _TIMM:
        return {"image_steps": dataclasses.asdict(images.from_timm(config.part("pretrained_cfg")))}
    if family in images.PROCESSORS:
        if not (file := source.settings("preprocessor_config.json")).values:
            return {}
        steps = images.from_transformers(file, family, config.size("num_channels", 3))
        return {"image_steps": dataclasses.asdict(steps)}
    tokenizer = read_tokenizer(source, family)
    extras: Config = {"tokenizer": tokenizer and tokenizer.get_config()}
    if family == "gpt2" and gpt2.has_head(config):
        is_list = isinstance(config.get("eos_token_id"), list)
        ends = (
            config.sizes("eos_token_id", [], 0)
            if is_list
            else [config.size("eos_token_id", 50256, 0)]
        )
        extras["end_tokens"] = ends
    return extras


def _published_labels(config: Settings, count: int) -> list[str]:
    """Return the classes' names. One that has none is called by its number."""
    is_imagenet = count == 1000 and "in1k" in config.part("pretrained_cfg").get("tag", "", str)
    if is_imagenet and config.get("label_names") is None:  # timm leaves these names out
        lines = resources.files(__package__).joinpath("imagenet.txt").read_text("utf-8")
        return [line for line in lines.splitlines() if not line.startswith("#")]
    named = config.get("id2label") or config.get("label_names", {}, (list, dict))
    named = {str(n): name for n, name in enumerate(named)} if isinstance(named, list) else named
    return [str(named.get(str(n), n)) for n in range(count)]
