from tests.oracle.table import Case

MEL = {"fft_length": 32, "sequence_stride": 8, "sampling_rate": 8000, "num_mel_bins": 5}

LAYERS = [
    Case("MelSpectrogram", **MEL, top_db=20.0, ref_power=3.0).on((2, 50), tol=1e-3),
    Case("MelSpectrogram", **MEL, sequence_length=20, window="hamming", power_to_db=False).on(
        (2, 48)
    ),
    Case("MelSpectrogram", **MEL, mag_exp=1.0, min_freq=0.0, max_freq=3000.0).on((2, 50), tol=1e-3),
    *(Case("STFTSpectrogram", m, 6).on((2, 20, 2)) for m in ("log", "magnitude", "psd", "stft")),
    Case("STFTSpectrogram", "angle", 8, 3, 16, padding="same", expand_dims=True).on((2, 20, 3)),
    Case("STFTSpectrogram", "real", 8, data_format="channels_first").on((2, 3, 20)),
    Case("STFTSpectrogram", "imag", 8, expand_dims=True, data_format="channels_first").on(
        (2, 3, 20)
    ),
]
