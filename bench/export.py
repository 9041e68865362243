"""Exports the benchmark set to ONNX with each of PyTorch's two exporters, and some of it to IR.

Weights are the pretrained ones where Hugging Face serves them, and seeded random ones otherwise.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from engines import import_openvino
from huggingface_hub import hf_hub_download

EXPORTERS = ("dynamo", "torchscript")
TOKENS = 128
ALSO_AS_IR = ("resnet50", "bert_base")


@dataclass
class Network:
    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    pretrained: bool


class FirstOutput(torch.nn.Module):
    """Gives a Transformers model positional inputs and a single tensor as its result."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, tensors, strict=True)))[0]


def settle_batch_norms(module: torch.nn.Module) -> None:
    """Fits the running statistics to random weights, so that activations keep their size."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        module.train()(torch.randn(8, 3, 224, 224))


def convnet(name: str) -> Network:
    inputs = {"image": torch.randn(1, 3, 224, 224)}
    try:
        return Network(timm.create_model(name, pretrained=True), inputs, pretrained=True)
    except OSError:
        module = timm.create_model(name)
        settle_batch_norms(module)
        return Network(module, inputs, pretrained=False)


def vision_transformer(name: str) -> Network:
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    inputs = {"pixel_values": torch.randn(1, 3, 224, 224)}
    return Network(FirstOutput(model, list(inputs)), inputs, pretrained=True)


def detector(name: str) -> Network:
    model = transformers.AutoModelForObjectDetection.from_pretrained(name)
    inputs = {"pixel_values": torch.randn(1, 3, 480, 640)}
    return Network(FirstOutput(model, list(inputs)), inputs, pretrained=True)


def speech_encoder(name: str) -> Network:
    model = transformers.AutoModel.from_pretrained(name).encoder
    inputs = {"input_features": torch.randn(1, 80, 3000)}
    return Network(FirstOutput(model, list(inputs)), inputs, pretrained=True)


def text_model(name: str, **settings: bool) -> Network:
    model = transformers.AutoModel.from_pretrained(name, **settings)
    mask = torch.ones(1, TOKENS, dtype=torch.int64)
    mask[:, -8:] = 0  # An all-ones example would let the exporter trace the mask away.
    inputs = {"input_ids": torch.randint(1000, 20000, (1, TOKENS)), "attention_mask": mask}
    return Network(FirstOutput(model, list(inputs)), inputs, pretrained=True)


NETWORKS: dict[str, Callable[[], Network]] = {
    "resnet18": lambda: convnet("resnet18.a1_in1k"),
    "resnet50": lambda: convnet("resnet50.a1_in1k"),
    "mobilenet_v2": lambda: convnet("mobilenetv2_100.ra_in1k"),
    "mobilenet_v3_large": lambda: convnet("mobilenetv3_large_100.ra_in1k"),
    "efficientnet_b0": lambda: convnet("efficientnet_b0.ra_in1k"),
    "vit_b16": lambda: vision_transformer("google/vit-base-patch16-224"),
    "minilm_l6": lambda: text_model("sentence-transformers/all-MiniLM-L6-v2"),
    "bert_base": lambda: text_model("google-bert/bert-base-uncased"),
    "distilgpt2": lambda: text_model("distilbert/distilgpt2", use_cache=False),
    "detr_resnet50": lambda: detector("facebook/detr-resnet-50"),
    "whisper_tiny_encoder": lambda: speech_encoder("openai/whisper-tiny"),
}


def export_ir(network: Network, path: Path) -> None:
    """Straight from PyTorch, with OpenVINO's own converter."""
    openvino = import_openvino()
    examples = tuple(network.inputs.values())
    model = openvino.convert_model(
        torch.export.export(network.module, examples), input=[x.shape for x in examples]
    )
    for port, name in zip(model.inputs, network.inputs, strict=True):
        port.get_tensor().set_names({name})
    openvino.save_model(model, path, compress_to_fp16=False)


def fetch_whisper_decoder(folder: Path) -> None:
    """With the inputs of one step, after 32 tokens."""
    path = folder / "whisper_tiny_decoder.onnx"
    if path.exists():
        return
    random = np.random.default_rng(0)
    cache = {
        f"past_key_values.{layer}.{side}.{part}": random.standard_normal(
            (1, 6, length, 64), np.float32
        )
        for layer in range(4)
        for side, length in [("decoder", 32), ("encoder", 1500)]
        for part in ("key", "value")
    }
    np.savez(
        path.with_suffix(".npz"),
        allow_pickle=False,
        input_ids=[[50258]],
        encoder_hidden_states=random.standard_normal((1, 1500, 384), np.float32),
        use_cache_branch=[True],
        **cache,
    )
    shutil.copy(hf_hub_download("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"), path)


def export(name: str, folder: Path) -> None:
    record = folder / f"{name}.json"  # Written last: it marks a finished export.
    if record.exists():
        return
    print(f"exporting {name}", file=sys.stderr)
    torch.manual_seed(0)
    network = NETWORKS[name]()
    for exporter in EXPORTERS:
        torch.onnx.export(
            network.module.eval(),
            tuple(network.inputs.values()),
            folder / f"{name}.{exporter}.onnx",
            input_names=list(network.inputs),
            output_names=["output"],
            dynamo=exporter == "dynamo",
            verbose=False,
        )
    if name in ALSO_AS_IR:
        export_ir(network, folder / f"{name}.xml")
    record.write_text(json.dumps({"pretrained": network.pretrained}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name in NETWORKS:
        export(name, folder)
    fetch_whisper_decoder(folder)


if __name__ == "__main__":
    main()
