"""Reading WAV files."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.errors import warn

_SLOWEST, _FASTEST = 100, 1_000_000  # samples a second, between which sound is resampled


def decoded(path: str) -> tuple[np.ndarray, int]:
    """Return a file's float32 `(samples, channels)`, where 1 is full scale, and their rate."""
    from scipy.io import wavfile

    content = Path(path).read_bytes()
    try:
        with warnings.catch_warnings():  # of each chunk with an editor's notes
            warnings.simplefilter("ignore", wavfile.WavFileWarning)
            rate, samples = wavfile.read(io.BytesIO(content))
    except Exception as error:  # SciPy raises nearly every kind for a damaged header
        raise ValueError(
            f"{path} is damaged, compressed or no WAV file ({error}). Save it as WAV with PCM or "
            "float samples, as `ffmpeg -i old.wav new.wav` does, or remove it."
        ) from None
    if content.startswith(b"RIFF") and int.from_bytes(content[4:8], "little") > len(content):
        warn(f"{path} ends sooner than its header says. Unless it was streamed, it is cut short.")
    sound = samples.astype("float32")
    if samples.dtype.kind in "iu":
        sound = sound / 2.0 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")
    return sound[:, None] if sound.ndim == 1 else sound, rate


class SoundReader:
    """Brings files to one `rate` and `length`, if those are given, and warns if they differ."""

    def __init__(self, rate: int | None, length: int | None) -> None:
        self.rate = None if rate is None else integer("sampling_rate", rate)
        self.length = None if length is None else integer("output_sequence_length", length)
        self._met: dict[str, dict[int, str]] = {}  # for each property: a file with each value

    def __call__(self, path: str) -> np.ndarray:
        sound, rate = decoded(path)
        if self.rate is None:
            self._compare(path, rate, "samples a second", "Pass `sampling_rate` to resample them.")
        elif rate != self.rate:
            sound = _resampled(sound, rate, self.rate, path)
        advice = "A batch has the most, and silence in those that a file lacks. Convert the files."
        self._compare(path, sound.shape[1], "channels", advice)
        if self.length is None:
            return sound
        return np.pad(sound[: self.length], [(0, max(self.length - len(sound), 0)), (0, 0)])

    def _compare(self, path: str, value: int, unit: str, advice: str) -> None:
        met = self._met.setdefault(unit, {})
        if value not in met:
            met[value] = path
            first, other = next(iter(met.items()))
            if first != value:
                warn(f"{path} has {value} {unit}, but {other} has {first}. {advice}")


def _resampled(sound: np.ndarray, old: int, new: int, path: str) -> np.ndarray:
    from scipy.signal import resample_poly

    if not (_SLOWEST <= old <= _FASTEST and new <= _FASTEST):
        raise ValueError(
            f"{path} can't be resampled from {old:,} to {new:,} samples a second: rates run from "
            f"{_SLOWEST} to {_FASTEST:,}. Check the file and `sampling_rate`."
        )
    return resample_poly(sound, new, old).astype("float32", copy=False)
