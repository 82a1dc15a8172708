"""Encodings: shown by the file, stated by the user, or guessed with a warning."""

import subprocess
import sys

import pytest

from deepkit import layers, utils
from deepkit.data.text_files import TextReader
from deepkit.datasets import load_csv

DIGITS = "0.512,77,brie\n" * 25_000
WESTERN = [
    "chèvre",
    "Größe",
    "São",
    "Tromsø",
    "DÉJÀ",
    "AVÔ",
    "à è",
    "OÙ",
    "ÄÖÜ äöü ß",
    "£5 ½",
    "“good”",
    "20°C €",
    "µm ±",
]
OTHERS = {
    "cp1251": "кошка собака",
    "cp932": "東京 りんご",
    "gb18030": "北京 苹果",
    "cp949": "고양이 서울",
    "cp1250": "Łódź mężczyzna jabłko",
    "cp1253": "σκύλος Αθήνα",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "text",
    [
        "",
        "é",
        "犬 🐕",
        "a +AGE- +ZeVnLIqe-",
        "\x1b[1m é\x1a",
        "GIF89a é",
        '<meta charset="koi8-r">é',
    ],
)
def test_unicode_is_no_guess(text, encoding):
    for whole in (text, DIGITS + text):
        assert TextReader(None).decode(whole.encode(encoding), "file") == whole


@pytest.mark.parametrize(
    ("encoding", "words"), [*OTHERS.items(), *(("cp1252", w) for w in WESTERN)]
)
def test_a_code_page_is_guessed_from_a_few_words_anywhere(encoding, words):
    for text in (words, f"We liked {words} a lot.", DIGITS + words):
        with pytest.warns(UserWarning, match=f'notes.txt .* `encoding="{encoding}"`'):
            assert TextReader(None).decode(text.encode(encoding), "notes.txt") == text


def test_what_is_no_text_is_refused():
    for content, encoding in [(b"\x89PNG\r\n\x1a\n\0\0\0", None), (b"caf\xe9", "utf-8")]:
        with pytest.raises(ValueError, match=r"file isn't text in .*encoding="):
            TextReader(encoding).decode(content, "file")
    with pytest.raises(LookupError, match="`encoding='russian'` is unknown"):
        TextReader("russian")


def test_a_table_in_a_code_page(tmp_path):
    (path := tmp_path / "pets.csv").write_text("kilos,label\n4,кошка\n9,собака\n", "cp1251")
    assert load_csv(path, encoding="cp1251", return_class_names=True)[2] == ["кошка", "собака"]
    with pytest.warns(UserWarning, match="cp1251") as caught:
        assert load_csv(path, return_class_names=True)[2] == ["кошка", "собака"]
    assert [warning.filename for warning in caught] == [__file__]


def test_a_folder_warns_once_however_many_files_and_passes(tmp_path):
    for number in range(3):
        (tmp_path / f"{number}.txt").write_text("Très bien", "cp1252")
    stated = utils.text_dataset_from_directory(tmp_path, None, encoding="cp1252")
    assert [x.tolist() for x in stated] == [["Très bien"] * 3]
    (tmp_path / "3.txt").write_text("Très bien", "utf-8")
    guessed = utils.text_dataset_from_directory(tmp_path, None)
    with pytest.warns(UserWarning, match="cp1252") as caught:
        assert [x.tolist() for _ in range(2) for x in guessed] == [["Très bien"] * 4] * 2
    assert len(caught) == 1


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    "kind", [layers.IntegerLookup, layers.StringLookup, layers.TextVectorization]
)
def test_every_layer_with_a_vocabulary_file_takes_its_encoding(kind, encoding, tmp_path):
    (path := tmp_path / "ids.txt").write_text("\ufeff" * (encoding != "utf-16") + "7\n12", encoding)
    with pytest.raises(ValueError, match="encoding="):
        kind(vocabulary=path)
    layer = kind(vocabulary=path, encoding=encoding)
    assert list(map(str, layer.get_vocabulary(False))) == ["7", "12"]
    assert ("encoding" in layer.get_config()) == (kind is not layers.IntegerLookup)  # as in Keras


def test_pandas_and_chardet_load_only_when_a_file_is_read():
    script = "import sys, deepkit.datasets, deepkit.utils; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "deepkit.datasets.tables" in loaded and not {"pandas", "chardet"} & {*loaded}
