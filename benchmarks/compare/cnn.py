"""A small convolutional network for frames, trained with torch."""

import warnings
from pathlib import Path

import onnx
import torch
from torch import nn

from export.methods.base import Examples

WIDTHS = (32, 64, 64)
STEPS = 500
BATCH = 32


class Network(nn.Module):
    """Three 3x3 layers over a clip's frames as channels, pooled over the whole frame."""

    def __init__(self, shape: tuple[int, ...], classes: tuple[str, ...]) -> None:
        super().__init__()
        self.shape, self.classes = shape, classes
        layers: list[nn.Module] = []
        for before, after in zip((shape[0], *WIDTHS), WIDTHS, strict=False):
            convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)]
        head = [nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(WIDTHS[-1], len(classes))]
        self.layers = nn.Sequential(*layers[:-1], *head)

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        centred = clips - clips.mean((2, 3), keepdim=True)
        spread = (centred * centred).mean((1, 2, 3), keepdim=True).sqrt()
        return self.layers(centred / (spread + 1e-3))

    def save(self, path: Path) -> None:
        example, batch = (torch.zeros(1, *self.shape),), {"X": {0: "n"}}
        with warnings.catch_warnings(action="ignore"):  # the newer exporter needs another package
            torch.onnx.export(
                self, example, path, input_names=["X"], dynamic_axes=batch, dynamo=False
            )
        model = onnx.load(path)
        model.doc_string = "\n".join(self.classes)
        onnx.save(model, path)


def train(examples: Examples, seed: int, rounds: int) -> Network:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    clips, labels = torch.tensor(examples.inputs["thermal"]), torch.tensor(examples.labels)
    network = Network(clips.shape[1:], examples.classes).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=rounds * STEPS)
    for _ in range(rounds * STEPS):
        rows = torch.randint(len(clips), (BATCH,))
        scores = network(_shifted(clips[rows]))
        optimiser.zero_grad()
        nn.functional.cross_entropy(scores, labels[rows], label_smoothing=0.1).backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def _shifted(clips: torch.Tensor, reach: int = 2) -> torch.Tensor:
    down, across = torch.randint(2 * reach + 1, (2,)).tolist()
    padded = nn.functional.pad(clips, [reach] * 4, mode="replicate")
    return padded[:, :, down : down + clips.shape[2], across : across + clips.shape[3]]
