"""Times the OpenCL back end, fused and unfused, beside PyTorch on the same card if that has CUDA.

It needs no network: the two architectures are built here, with seeded weights.
"""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import bitmill
import torch
from compare import print_heading, print_row, time_in_turns
from engines import Arrays, Runner
from numpy.typing import NDArray
from torch import nn


def layer(channels: int, filters: int, size: int, stride: int = 1) -> nn.Module:
    """Its batch norm is folded, as in any deployment."""
    return nn.Conv2d(channels, filters, size, stride, size // 2)


class Bottleneck(nn.Module):
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            layer(channels, width, 1),
            nn.ReLU(),
            layer(width, width, 3, stride),
            nn.ReLU(),
            layer(width, 4 * width, 1),
        )
        self.shortcut = (
            nn.Identity() if channels == 4 * width else layer(channels, 4 * width, 1, stride)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def resnet50() -> tuple[nn.Module, torch.Tensor]:
    parts, channels = [layer(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for width, count in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for i in range(count):
            parts.append(Bottleneck(channels, width, 2 if i == 0 and width > 64 else 1))
            channels = 4 * width
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2048, 1000)
    return nn.Sequential(*parts, *head), torch.randn(1, 3, 224, 224)


def minilm_layers() -> tuple[nn.Module, torch.Tensor]:
    layers = (
        nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True)
        for _ in range(6)
    )
    return nn.Sequential(*layers), torch.randn(1, 128, 384)


def on_device(path: Path, **options: Any) -> Runner:  # noqa: ANN401
    model = bitmill.load(path, device="opencl", **options)
    return lambda inputs: list(model.run(inputs).values())


def in_pytorch(module: nn.Module, device: str) -> Runner:
    """From the host's memory to the host's memory, like ours."""
    module.to(device)

    def run(inputs: Arrays) -> list[NDArray[Any]]:
        with torch.inference_mode():
            return [module(torch.from_numpy(inputs["x"]).to(device)).cpu().numpy()]

    return run


def main() -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    peer = "cuda" if torch.cuda.is_available() else "cpu"
    print_heading(
        f"Milliseconds on {bitmill.devices().get('opencl:0')}",
        "unfused",
        "fused",
        "tuned",
        f"torch {peer}",
        "error",
    )
    for build in (resnet50, minilm_layers):
        module, x = build()
        with tempfile.TemporaryDirectory() as folder:
            torch.onnx.export(
                module.eval(), (x,), path := Path(folder, "m.onnx"), input_names=["x"], dynamo=False
            )
            runners = {
                "unfused": on_device(path, optimize=False),
                "fused": on_device(path),
                "tuned": on_device(path, tune=True),
                "torch": in_pytorch(module, peer),
            }
        inputs = {"x": x.numpy()}
        (got,), (wanted,) = runners["tuned"](inputs), runners["torch"](inputs)
        times = (f"{time:.4g}" for time in time_in_turns(runners, inputs, 2).values())
        print_row(build.__name__, *times, f"{abs(got - wanted).max() / abs(wanted).max():.0e}")


if __name__ == "__main__":
    main()
