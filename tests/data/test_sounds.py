"""WAV files as recorders and editors save them."""

import struct

import numpy as np
import pytest

from deepkit.utils import audio_dataset_from_directory

TONE = 0.5 * np.sin(np.arange(800) * 2 * np.pi * 440 / 8000)
PCM, FLOAT, MU_LAW = 1, 3, 7


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + b"\0" * (len(content) % 2)


def wav(sound, rate=8000, bits=16, kind=PCM, extensible=False, before=b"", after=b""):
    sound = np.reshape(sound, (len(sound), -1))
    if kind == FLOAT:
        data = sound.astype(f"<f{bits // 8}").tobytes()
    else:
        whole = np.round(sound.ravel() * 2 ** (bits - 1)).astype("<i8") + 128 * (bits == 8)
        data = whole.view("u1").reshape(-1, 8)[:, : bits // 8].tobytes()
    channels, tag = sound.shape[1], 0xFFFE if extensible else kind
    frame = channels * bits // 8
    header = struct.pack("<HHIIHH", tag, channels, rate, rate * frame, frame, bits)
    if extensible:
        header += struct.pack("<HHII", 22, bits, 0, kind)
        header += bytes.fromhex("00001000800000aa00389b71")
    return chunk(b"RIFF", b"WAVE" + chunk(b"fmt ", header) + before + chunk(b"data", data) + after)


def read(folder, *contents, **options):
    for number, content in enumerate(contents):
        (folder / f"{number}.WAV").write_bytes(content)
    options = {"labels": None, "shuffle": False, "verbose": False} | options
    (batch,) = audio_dataset_from_directory(folder, **options)
    return batch.numpy()


@pytest.mark.parametrize(
    "options",
    [
        *({"bits": bits} for bits in (8, 16, 24, 32)),
        *({"bits": bits, "kind": FLOAT} for bits in (32, 64)),
        {"bits": 24, "extensible": True},
        {"before": chunk(b"bext", b"odd") + chunk(b"LIST", b"INFO"), "after": chunk(b"id3 ", b"x")},
    ],
)
def test_every_encoding_gives_the_same_sound(tmp_path, options):
    stereo = np.stack([TONE, -TONE / 2], 1)
    batch = read(tmp_path, wav(stereo, **options))
    assert batch.dtype == "float32"
    np.testing.assert_allclose(batch, stereo[None], atol=1e-7 + 2.0 ** -options.get("bits", 16))


def test_classes_are_folders_and_a_batch_is_as_long_as_its_longest(tmp_path):
    for name, length in (("yes", 3), ("no", 5)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.wav").write_bytes(wav([0.5] * length))
        (tmp_path / name / "._a.wav").write_bytes(b"what macOS leaves")
    sounds = audio_dataset_from_directory(tmp_path, shuffle=False)
    ((x, y),) = sounds
    assert (sounds.class_names, y.tolist()) == (["no", "yes"], [0, 1])
    assert x[..., 0].tolist() == [[0.5] * 5, [0.5, 0.5, 0.5, 0, 0]]
    cut = audio_dataset_from_directory(tmp_path, None, None, None, None, None, 4, shuffle=False)
    assert [x[:, 0].tolist() for x in cut] == [[0.5] * 4, [0.5, 0.5, 0.5, 0]]


def test_resampling_keeps_the_pitch_and_drops_what_is_too_high(tmp_path):
    time = np.arange(4410) / 44100
    sound = 0.5 * np.sin(2 * np.pi * 440 * time) + 0.3 * np.sin(2 * np.pi * 9000 * time)
    options = {"sampling_rate": 8000, "output_sequence_length": 700}
    batch = read(tmp_path, wav(sound, 44100), wav(TONE), **options)
    np.testing.assert_allclose(batch[:, 20:, 0], [TONE[20:700]] * 2, atol=2e-3)


def test_files_that_differ_are_named(tmp_path):
    with pytest.warns(UserWarning, match=r"1.WAV has 16000 samples a second, but .*0.WAV has 8000"):
        read(tmp_path, wav(TONE), wav(TONE, 16000))
    with pytest.warns(UserWarning, match="1.WAV has 2 channels"):
        assert read(tmp_path, wav([0.5]), wav([[0.5, 0.5]])).tolist() == [[[0.5, 0]], [[0.5, 0.5]]]


def test_a_stream_that_never_knew_its_length_is_read_whole(tmp_path):
    content, unknown = wav(TONE), b"\xff" * 4
    with pytest.warns(UserWarning, match="0.WAV ends sooner"):
        batch = read(tmp_path, content[:4] + unknown + content[8:40] + unknown + content[44:])
    np.testing.assert_allclose(batch.ravel(), TONE, atol=1e-4)


@pytest.mark.parametrize(
    "content", [b"", b"ID3 an MP3", wav(TONE)[:30], wav(TONE, bits=8, kind=MU_LAW)]
)
def test_what_cannot_be_read_is_named(tmp_path, content):
    with pytest.raises(ValueError, match=r"0.WAV is damaged, compressed"):
        read(tmp_path, content)


def test_what_cannot_work_is_refused(tmp_path):
    with pytest.raises(ValueError, match="from 1 to 8,000 samples a second"):
        read(tmp_path, wav(TONE, 1), sampling_rate=8000)
    for options in ({"ragged": True}, {"format": "grain"}):
        with pytest.raises(NotImplementedError, match=next(iter(options))):
            read(tmp_path, **options)
