"""Layers that change the pixels' values, and leave them in their places."""

import numpy as np
from drawing import digit, draw

from deepkit import layers

paper = np.linspace([60, 90, 150], [110, 150, 120], 28)
photo = paper + digit * ([220, 140, 60] - paper)
always = (1, 1)
chosen = {
    "RandomBrightness\nx + b": layers.RandomBrightness((0.3, 0.3)),
    "RandomContrast\nmean + c (x - mean)": layers.RandomContrast((0, 3)),
    "RandomInvert\n255 - x": layers.RandomInvert(always),
    "RandomGrayscale\ngrey": layers.RandomGrayscale(1.0),
    "RandomColor-\nDegeneration\nx + d (grey - x)": layers.RandomColorDegeneration((0.6, 0.6)),
    "RandomSaturation\nsaturation s / (1 - s)": layers.RandomSaturation((0.7, 0.7)),
    "RandomHue\nhue ± h / 2": layers.RandomHue((0.5, 0.5)),
    "RandomColorJitter\nb, c, s and h": layers.RandomColorJitter(
        (0, 255), 0.2, 0.5, (0.3, 0.7), 0.4
    ),
    "RandomPosterization\nthe highest bits": layers.RandomPosterization((2, 2)),
    "Solarization\n255 - x, if x ≥ t": layers.Solarization(threshold_factor=(0.6, 0.6)),
    "RandomSharpness\nsmooth + 2s (x - smooth)": layers.RandomSharpness(always),
    "RandomGaussianBlur\nx * exp(-r² / 2 sigma²)": layers.RandomGaussianBlur(always, 5, (1.5, 1.5)),
    "AutoContrast\n(x - min) / (max - min)": layers.AutoContrast(),
    "Equalization\nthe rank of x": layers.Equalization(),
    "CLAHE\nits rank in its tile": layers.ContrastLimitedAdaptiveHistogramEqualization(
        clip_limit=20, tile_grid_size=(2, 2)
    ),
}
cells = [("input", photo / 255), *((name, layer(photo) / 255) for name, layer in chosen.items())]
draw("colors", *(dict(cells[n : n + 4]) for n in range(0, len(cells), 4)), shapes=False)
