"""The workloads in PyTorch, at its best: channels last, fused Adam, losses on logits."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from workloads import ALL


def tiny() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))


def mlp() -> nn.Module:
    hidden = [nn.Linear(784, 512), nn.ReLU(), nn.Dropout(0.2), nn.Linear(512, 256), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(256, 10))


def convnet() -> nn.Module:
    first = [nn.Conv2d(1, 32, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    second = [nn.Conv2d(32, 64, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Dropout(0.5), nn.Linear(1600, 10))


def autoencoder() -> nn.Module:
    hidden = [
        nn.Conv2d(1, 32, 3, stride=2, padding=1),
        nn.Conv2d(32, 64, 3, stride=2, padding=1),
        nn.Conv2d(64, 64, 3, dilation=2, padding=2),
        nn.ConvTranspose2d(64, 32, 3, stride=2, padding=1, output_padding=1),
    ]
    activated = [each for layer in hidden for each in (layer, nn.ReLU(inplace=True))]
    return nn.Sequential(*activated, nn.Upsample(scale_factor=2), nn.Conv2d(32, 1, 3, padding=1))


def _conv(*sizes: int, groups: int = 1, bias: bool = False) -> nn.Module:
    conv = nn.Conv2d(*sizes, padding=sizes[2] // 2, groups=groups, bias=bias)
    return nn.Sequential(conv, nn.BatchNorm2d(sizes[1]))


class _Residual(nn.Module):
    def __init__(self, channels: int, filters: int, stride: int) -> None:
        super().__init__()
        first, second = _conv(channels, filters, 3, stride), _conv(filters, filters, 3, 1)
        self.main = nn.Sequential(first, nn.ReLU(inplace=True), second)
        self.shortcut = nn.Identity() if stride == 1 else _conv(channels, filters, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.main(x) + self.shortcut(x))


def resnet() -> nn.Module:
    blocks = [_Residual(16, 16, 1), _Residual(16, 32, 2), _Residual(32, 64, 2)]
    return _classified(64, _conv(3, 16, 3, 1), nn.ReLU(inplace=True), *blocks)


class _Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(28, 128, batch_first=True), nn.Linear(128, 10)
        self.lstm.bias_hh_l0.requires_grad = False  # Keras has one bias, not two

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(x)[1][0][0])


lstm = _Recurrent


class _TokenMean(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.mean(1)


def attention() -> nn.Module:
    blocks = (nn.TransformerEncoderLayer(64, 4, 128, 0.0, batch_first=True) for _ in range(2))
    return nn.Sequential(nn.Linear(16, 64), *blocks, _TokenMean(), nn.Linear(64, 10))


def lenet() -> nn.Module:
    first, second = ([nn.Conv2d(*n, 5), nn.Tanh(), nn.AvgPool2d(2)] for n in ((1, 6), (6, 20)))
    head = [nn.Flatten(), nn.Linear(320, 70), nn.Tanh(), nn.Linear(70, 10)]
    return nn.Sequential(*first, *second, *head)


def uneven() -> nn.Module:
    first = [nn.Conv2d(3, 20, (3, 5), padding=(1, 2)), nn.ELU(), nn.MaxPool2d(3, 2)]
    second = [nn.Conv2d(20, 70, (3, 5), padding=(1, 2)), nn.GELU(), nn.MaxPool2d(3, 2)]
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(6 * 8 * 70, 10))


def _pooled(*convs: nn.Conv2d) -> nn.Module:
    activated = [each for conv in convs for each in (conv, nn.ReLU(inplace=True))]
    return _classified(convs[-1].out_channels, *activated)


def depthwise() -> nn.Module:
    first = nn.Conv2d(24, 24, 3, padding=1, groups=24), nn.Conv2d(24, 48, 1)
    second = nn.Conv2d(48, 48, 3, stride=2, padding=1, groups=48), nn.Conv2d(48, 96, 1)
    return _pooled(nn.Conv2d(3, 24, 3, padding=1), *first, *second)


def wide_mlp() -> nn.Module:
    hidden = [nn.Linear(784, 2048), nn.ReLU(), nn.Linear(2048, 2048), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(2048, 10))


def wide_conv() -> nn.Module:
    return _pooled(*(nn.Conv2d(256, 256, 3, padding=1) for _ in range(2)))


class _Bottleneck(_Residual):
    """As Keras has it: with biases, and the stride in the first convolution."""

    def __init__(self, channels: int, filters: int, stride: int) -> None:
        nn.Module.__init__(self)
        wide, conv = 4 * filters, functools.partial(_conv, bias=True)
        first, second = conv(channels, filters, 1, stride), conv(filters, filters, 3)
        relu = nn.ReLU(inplace=True)
        self.main = nn.Sequential(first, relu, second, relu, conv(filters, wide, 1))
        self.shortcut = nn.Identity() if channels == wide else conv(channels, wide, 1, stride)


def _classified(channels: int, *body: nn.Module) -> nn.Module:
    return nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10))


def resnet50() -> nn.Module:
    body = [_conv(3, 64, 7, 2, bias=True), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for filters, blocks, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(blocks):
            body.append(_Bottleneck(channels, filters, 1 if block else stride))
            channels = 4 * filters
    return _classified(channels, *body)


resnet50_224 = resnet50


class _Inverted(nn.Module):
    def __init__(self, channels: int, filters: int, stride: int, expansion: int) -> None:
        super().__init__()
        wide, relu = channels * expansion, nn.ReLU6(inplace=True)
        widen = [_conv(channels, wide, 1), relu] if expansion > 1 else []
        depthwise = _conv(wide, wide, 3, stride, groups=wide)
        self.main = nn.Sequential(*widen, depthwise, relu, _conv(wide, filters, 1))
        self.is_residual = channels == filters and stride == 1

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.main(x) if self.is_residual else self.main(x)


def mobilenet_v2() -> nn.Module:
    body = [_conv(3, 32, 3, 2), nn.ReLU6(inplace=True), _Inverted(32, 16, 1, 1)]
    channels, stages = (
        16,
        [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)],
    )
    for filters, blocks, stride in stages:
        for block in range(blocks):
            body.append(_Inverted(channels, filters, 1 if block else stride, 6))
            channels = filters
    return _classified(1280, *body, _conv(channels, 1280, 1), nn.ReLU6(inplace=True))


def _activated(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]


class _Growing(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow, new = (
            nn.Conv2d(channels, 128, 1, bias=False),
            nn.Conv2d(128, 32, 3, 1, 1, bias=False),
        )
        self.main = nn.Sequential(*_activated(channels), narrow, *_activated(128), new)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([x, self.main(x)], 1)


def densenet121() -> nn.Module:
    body, channels = [_conv(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for stage, blocks in enumerate((6, 12, 24, 16)):
        if stage:
            body += [nn.Conv2d(channels, channels // 2, 1, bias=False), nn.AvgPool2d(2)]
            channels //= 2
        body += [_Growing(channels + 32 * block) for block in range(blocks)]
        channels += 32 * blocks
        body += _activated(channels)
    return _classified(channels, *body)


def as_tensor(array: np.ndarray, device: str = "cpu") -> torch.Tensor:
    tensor = torch.from_numpy(array).to(device)
    return tensor.permute(0, 3, 1, 2) if array.ndim == 4 else tensor


def torch_model(name: str, device: str = "cpu") -> nn.Module:
    return globals()[name]().to(device, memory_format=torch.channels_last)


def trainer(
    name: str, device: str = "cpu", compiled: bool = False, precision: str = "float32"
) -> tuple[Callable[..., None], int]:
    """Return a function of `(x, y, epochs=1)` that trains, and the number of trained weights."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"
    torch.backends.cudnn.benchmark = True
    workload, model = ALL[name], torch_model(name, device)
    weights = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(weights, eps=1e-7, fused=True)
    loss = nn.BCEWithLogitsLoss() if workload.reconstructs else nn.CrossEntropyLoss()
    scaler = torch.amp.GradScaler(device) if precision == "float16" else None

    def forward(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return loss(model(x), y)

    if precision.endswith("16"):
        forward = torch.autocast(device, getattr(torch, precision))(forward)
    step = torch.compile(forward, mode="reduce-overhead") if compiled else forward

    def train(x: np.ndarray, y: np.ndarray, epochs: int = 1) -> None:
        inputs, targets = as_tensor(x, device), as_tensor(y, device)
        for _ in range(epochs):
            for rows in torch.randperm(len(x), device=device).split(workload.batch_size):
                optimizer.zero_grad()
                if scaler is None:
                    step(inputs[rows], targets[rows]).backward()
                    optimizer.step()
                else:
                    scaler.scale(step(inputs[rows], targets[rows])).backward()
                    scaler.step(optimizer)
                    scaler.update()
        if device != "cpu":
            torch.cuda.synchronize()

    return train, sum(parameter.numel() for parameter in weights)
