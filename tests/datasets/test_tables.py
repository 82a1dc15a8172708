"""`load_csv`: the same table in many dresses, and every way in which a cell can be wrong."""

import csv

import numpy as np
import pytest

from deepkit.datasets import blocks, load_csv, tables

CLEAN = "size,label,price\n0.5,chèvre,1200\n-2,brie,3.25\n7,chèvre,0\n"
X, Y = np.array([[0.5, 1200], [-2, 3.25], [7, 0]], "float32"), np.array([1, 0, 1], "int32")
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ALIGNED = " size  label   price\n  0.5  chèvre   1200\n   -2  brie     3.25\n    7  chèvre      0\n"


@pytest.fixture
def load(tmp_path):
    def read(content, *arguments, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_csv(path, *arguments, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        GERMAN.replace("1200", "1.200").replace("-", "\u2212"),
        GERMAN.replace("1200", "1\u00a0200,00"),
        "sep=;\n" + GERMAN,
        CLEAN.replace("1200", '"1,200.00"').encode("utf-8-sig"),
        CLEAN.replace("0.5", '"0,5"').replace("3.25", '"3,25"'),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r").replace("label", " LABEL ").rstrip(),
        CLEAN.replace(",", ", ").replace("brie", '"brie"').replace("1200", "1.2E+03"),
        "".join(f'"{line}"\n'.replace(",", '","') for line in CLEAN.splitlines()),
        "Cheeses, label, and price, 2024\nlabel,,\n,,\n" + CLEAN.replace("\n", ",\n\n,,\n"),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
        "".join(f"{n},{line}\n" for n, line in zip(["", 0, 1, 2], CLEAN.splitlines(), strict=True)),
        CLEAN.replace("size", '"size\n(kg)"').replace("7,chèvre", "7,che\u0300vre "),
        CLEAN.replace(",", "§").replace("size", "sep=§\nsize"),
        CLEAN.replace(",", " "),
        ALIGNED,
        ALIGNED.replace(".", ","),
        ALIGNED.replace("  ", "   ").replace("\n", " \n\n"),
        "Cheeses by label\nParis, 2024\n\n" + ALIGNED.replace("size", '"size in kg"'),
    ],
)
def test_every_dress_gives_the_same_arrays(load, content):
    x, y, names = load(content, return_class_names=True)
    np.testing.assert_array_equal(x, X, strict=True)
    np.testing.assert_array_equal(y, Y, strict=True)
    assert names == ["brie", "chèvre"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace("3.25", ""), {}, r"row 3, column 3 \(price\): the cell is empty"),
        ("Title\n\n" + CLEAN.replace("7", "NaN"), {}, r"row 6, column 1 \(size\): 'NaN' is not"),
        (CLEAN.replace("7", "1_0"), {}, "'1_0' is not a number"),
        (CLEAN.replace("7", "1e60"), {}, "too large for float32"),
        (CLEAN.replace("3.25", "3,25"), {}, "row 3, column 4: '25' lies beyond"),
        (GERMAN.replace("3,25", "3.25"), {}, "row 3, column 3.*decimal mark, which is ','"),
        ("a;label\n1.234;0\n", {}, r"row 2, column 1 \(a\): '1.234' may be 1.234 or 1234"),
        ('a,label\n"1,234",0\n', {}, "may be 1234 or 1.234"),
        (CLEAN.replace("brie", ""), {}, "row 3, column 2.*label is empty"),
        (CLEAN.replace("brie", "#N/A"), {}, "missing label"),
        (CLEAN.replace("brie", "Chèvre."), {}, "may be one class or not"),
        (CLEAN.replace("brie", "3"), {}, "other labels are, such as 3"),
        (CLEAN + "5.5,Total,1203.25\n", {}, "row 5.*sum up"),
        (CLEAN + CLEAN, {}, "row 5: the header comes again"),
        (CLEAN, {"class_names": ["brie"]}, "row 2.*isn't among"),
        (CLEAN.replace("brie", '"brie'), {}, "row 3: a quote isn't closed"),
        (CLEAN.replace("label", "labels"), {}, "Did you mean 'labels'"),
        (CLEAN.replace("size", "label"), {}, "2 columns 'label'"),
        (CLEAN.replace("size", ""), {}, r"drop=\[0\]"),
        ("1,2\n3,4\n", {}, "no header"),
        ("0,1,2\n5,5,5\n", {"target": 0}, "header or a sample"),
        ("1,x,3\n5,5,5\n", {"target": 0}, "header or a sample"),
        ("weight\n1,5\n2,5\n", {"target": None}, "header or a sample"),
        ("7,2\n5,5,5\n6,6,6\n", {"target": 0, "header": False}, "row 1, column 3"),
        (ALIGNED.replace("3.25", ""), {}, r"row 3, column 3 \(price\): the row has only 2 of 3"),
        ("1 2 3\n1.5 2 3\n4   6\n", {"target": 0, "header": False, "drop": 2}, "row 3.*only 2"),
        (ALIGNED.replace("brie", "brie noir"), {}, "row 3, column 4: '3.25' lies beyond"),
        (ALIGNED.replace("3.25", "?"), {}, r"row 3, column 3 \(price\): '\?' is not"),
        (ALIGNED.replace("label", "labels"), {}, "Did you mean 'labels'"),
        ("a,label\nTrue,0\nyes,1\n", {}, r"row 3, column 1 \(a\): 'yes' is neither True nor"),
        ("a,label\nTrue,0\n,1\n", {}, "row 3, column 1.*empty"),
        ("a,label\n5,0\nTrue,1\n", {}, "row 3, column 1.*'True' is not a number"),
        ("a,label\n5,0\n6,cat\n", {}, "row 3, column 2.*other labels are, such as 0"),
        (CLEAN.replace("7", "inf"), {}, "row 4, column 1.*'inf' is not a number"),
        (CLEAN.replace("7", "9" * 400), {}, "row 4, column 1.*too large"),
        (f"a,label\n{'9' * 400},0\n", {}, "row 2, column 1.*too large"),
        (CLEAN.replace("chèvre", '"chèvre'), {}, "row 2: a quote isn't closed"),
        ("1\t2\n3\t4\n5\t\t6\n", {"target": 0, "header": False}, 'row 3.*`delimiter=" "`'),
        (CLEAN + "Page 1 of 2\n", {}, "row 5, column 1"),
        (CLEAN, {"encoding": "ascii"}, "isn't text in ascii.*encoding="),
        ("a,label\n", {}, "no rows"),
        (" \n", {}, "is empty"),
        (b"PK\x03\x04", {}, "workbook"),
        (CLEAN.encode("utf-16-le"), {}, "isn't text"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(load, content, options, message):
    with pytest.raises(ValueError, match=message):
        load(content, **options)


@pytest.mark.parametrize(
    ("content", "options", "x", "y"),
    [
        ("5,0,9\n3,1,1\n", {"target": 0}, [[0, 9], [1, 1]], [5, 3]),
        ("5,0,b\n3,1,a\n", {"target": -1}, [[5, 0], [3, 1]], [1, 0]),
        ("y,0,1\n5,0,9\n", {"target": 0}, [[0, 9]], [5]),
        ("Test set\np0,p1\n5,0\n", {"target": None}, [[5, 0]], None),
        ("0,1\n5,2.5\n", {"target": 1, "header": True}, [[5]], [2.5]),
        ("a;label\n1.234;2,0\n", {}, [[1234]], [2]),
        ("a;label\n1,125;2\n", {"decimal": ","}, [[1.125]], [2]),
        (
            "a;label\n0,5;St. Paul\n1,5;b,c\n",
            {"class_names": ["b,c", "st. paul"]},
            [[0.5], [1.5]],
            [1, 0],
        ),
        ("a,label\n1,7\n2,A\n3,a\n", {"class_names": ["a", "A", "7"]}, [[1], [2], [3]], [2, 1, 0]),
        ('who,a,b,label\n5" nail,1,2,0\n', {"drop": "WHO"}, [[1, 2]], [0]),
        ("a,b,label\nTRUE,false,1\n False,True,0\n", {}, [[1, 0], [0, 1]], [1, 0]),
        ("True;False\nFalse;False\n", {"target": 0}, [[0], [0]], [1, 0]),
        ("true,score\nTrue,0.5\n", {"target": None}, [[1, 0.5]], None),
        (" 0.5   18  24\n11.5    0   8\n", {"target": -1}, [[0.5, 18], [11.5, 0]], [24, 8]),
        ('8  3.5\t"ford torino"\n4  2.0\t"vw"\n', {"target": 0, "drop": 2}, [[3.5], [2]], [8, 4]),
        ("Homes near the old port\na b\n5 7\n8 2.5\n", {"target": 0}, [[7], [2.5]], [5, 8]),
        ("7 3 5\n5 100 200\n", {"target": 0}, [[3, 5], [100, 200]], [7, 5]),
        ("5\t\t7\n8\t2\n", {"target": 0, "delimiter": " "}, [[7], [2]], [5, 8]),
        ("weight in kg\n1 200\n3 400\n", {"target": None}, [[1200], [3400]], None),
        ("3,4 stars\n7,5 stars\n", {"target": -1}, [[3], [7]], [0, 1]),
        ("flat 3 4\t1 200\t5\n", {"target": -1, "drop": 0}, [[1200]], [5]),
        ("a,label\n1,16777217\n", {}, [[1]], [16777217]),
        ("1.020e+03 7\n", {"target": 1}, [[1020]], [7]),
        ("when,a,b,label\n1.2.2024,1,2,0\n", {"columns": ["b", 1]}, [[2, 1]], [0]),
    ],
)
def test_options(load, content, options, x, y):
    found = load(content, **options)
    assert (found[0].tolist(), y and found[1].tolist()) == (x, y)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("decimal", ".,")
def test_random_tables_come_back_from_any_block(delimiter, decimal, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 12)
    x = rng.integers(-(10**6), 10**6, (60, 3)) / rng.choice([1, 1, 1, 1, 64], (60, 1))
    names = ['a "b"', "c,d", "e.f;", "g"]
    y = rng.integers(0, 4, 60)
    marks = str.maketrans(",.", ",." if decimal == "." else ".,")
    with open(tmp_path / "t.csv", "w", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(["p", "q", "r", "label"])
        for number, (row, label) in enumerate(zip(x, y, strict=True)):
            style = ",.15g" if number % 20 == 0 else ".15g"
            writer.writerow([*(format(v, style).translate(marks) for v in row), names[label]])
    found = load_csv(tmp_path / "t.csv", dtype="float64", return_class_names=True)
    assert (found[0].tolist(), found[1].tolist(), found[2]) == (x.tolist(), y.tolist(), names)


def test_a_file_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="limit"):
        load(CLEAN)


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "   "])
def test_a_bad_cell_is_found_in_any_block_and_after_odd_rows(delimiter, load, rng, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 24)
    for _ in range(12):
        rows = [["a", "b", "label"]]
        for _ in range(70):
            rows += [[]] * (rng.random() < 0.05)
            rows.append(["0.5", "7", '"x\ny"' if rng.random() < 0.05 else "z"])
        row = rows[rng.choice([i for i, row in enumerate(rows) if i > 1 and row])]
        column = rng.integers(4)
        row[column : column + 1] = ["?"]
        text = "\n".join(map(delimiter.join, rows))
        line = text[: text.index("?")].count("\n") + 1 - (column == 3 and "\n" in row[2])
        with pytest.raises(ValueError, match=rf"row {line}, column {column + 1}\b.*'\?'"):
            load(text)


def test_the_decimal_mark_may_show_itself_late(load, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 20)
    start = "a;label\n" + "7;0\n" * 60 + "1.250;0\n" * 30
    assert load(start + "0,5;0\n")[0][-2:].tolist() == [[1250], [0.5]]
    assert load(start + "0.5;0\n")[0][-2:].tolist() == [[1.25], [0.5]]
    with pytest.raises(ValueError, match=r"row 62, column 1 .* may be 1\.25 or 1250"):
        load(start)


def test_every_digit_counts(load, rng):
    cells = [*map(repr, rng.normal(size=200).tolist()), "0." + "0" * 20 + "1234", "0" * 20 + "1.5"]
    x, _ = load("\n".join(["a", *cells]), None, dtype="float64")
    assert x[:, 0].tolist() == list(map(float, cells))


def test_the_arrays_lie_row_by_row_and_may_be_changed(load):
    for array in load("a,b,label\n1,2,0.5\n3,4,1.5\n", dtype="float64"):
        assert array.flags.c_contiguous and array.flags.writeable


def test_pythons_underscores_make_no_number_beside_a_huge_integer(tmp_path):
    (path := tmp_path / "t.csv").write_text(f"a,label\n{10**25},0\n1_0,1\n")
    with pytest.raises(ValueError, match=r"row 3, column 1 .* '1_0' is not a number"):
        load_csv(path)
