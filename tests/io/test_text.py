import csv
import gzip
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from scalekpca.errors import InputError

CLEAN = "id,width,mass,city\n007,1.5,1200.25,Malmö\n008,-2,3,Köln\nNA,0.125,4e2,São Paulo\n"
VALUES = [[1.5, 1200.25], [-2, 3], [0.125, 400]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines())
SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace("São Paulo", '"São Paulo"').replace(",", "   \t"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": QUOTED.replace(".", ","),
    "thousands": EUROPEAN.replace("1200,25", "1.200,25"),
    "quoted thousands": QUOTED.replace("1200.25", "1,200.25"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": EUROPEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "title": "Measurements, March 2024\n\n" + CLEAN,
    "padded title": "Measurements;;;\nExported;2024;;\n;;;\n" + EUROPEAN,
    "excel's hint": "sep=;\n" + EUROPEAN,
    "comments": "# made by a script\n" + CLEAN + "# 009,1,2,Oslo\n# end\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("id,", "ID,").replace("city", " City"),
    "quoted": QUOTED,
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
}


def save(tmp_path, content, name="x.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def carried(dataset):
    return [sum((b[i].to_pylist() for b in dataset.carried_batches()), []) for i in (1, 2)]  # noqa: RUF017


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_is_the_clean_file(read, tmp_path, form):
    dataset = read(save(tmp_path, SAVED_AS[form]), id="id", label="city")
    assert dataset.layout.columns == ["width", "mass"]
    assert_array_equal(dataset.rows.read(), VALUES)
    assert carried(dataset) == [["007", "008", "NA"], ["Malmö", "Köln", "São Paulo"]]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1.5,7\n2.5,3\n", None),
        ("1,5;7\n2,5;3\n", None),
        ("1,5 7\n2,5 3\n", None),
        ("  1.5e0   7\n  2.5   3  \n", None),
        ("A title\n1.5\t7\n2.5\t3\n", None),
        ("# x y\n1.5 7\n2.5 3\n", ["x", "y"]),
        ("# x,y\n1.5,7\n2.5,3\n", ["x", "y"]),
        ('"x" "y"\n"a b" 1.5 7\n"c" 2.5 3\n', ["x", "y"]),
        (",x,y\n0,1.5,7\n1,2.5,3\n", ["x", "y"]),
        ("0,1\n1.5,7\n2.5,3\n", ["0", "1"]),
        ("land,2019,2020\na,1.5,7\nb,2.5,3\n", ["2019", "2020"]),
    ],
)
def test_headers_are_told_from_data(read, tmp_path, text, names):
    dataset = read(save(tmp_path, text))
    assert dataset.layout.columns == (names or ["column1", "column2"])
    assert_array_equal(dataset.rows.read(), [[1.5, 7], [2.5, 3]])


@pytest.mark.parametrize("text", ["x\n1.5\n3\n", "1.5\n3\n", "My data\nmass in kg\n1.5\n3\n"])
def test_one_column(read, tmp_path, text):
    assert_array_equal(read(save(tmp_path, text)).rows.read(), [[1.5], [3]])


@pytest.mark.parametrize(
    ("text", "option", "values"),
    [
        ("a;b\n1,234;2\n5,678;9\n", {"decimal": ","}, [[1.234, 2], [5.678, 9]]),
        ("a;b\n1,234;2\n5,678;9\n", {"decimal": "."}, [[1234, 2], [5678, 9]]),
        ("a;b\n1.234;2\n5.678;9\n", {"decimal": "."}, [[1.234, 2], [5.678, 9]]),
        ("mass\n1,5\n2,25\n", {"decimal": ","}, [[1.5], [2.25]]),
        ("0,1,2\n5,3,9\n4,4,1\n", {"header": True}, [[5, 3, 9], [4, 4, 1]]),
        ("450.5,520,630\n" + "1,3,2\n" * 3, {"header": True}, [[1, 3, 2]] * 3),
        ("4000,3998,3996\n" + "1,3,2\n" * 3, {"header": True}, [[1, 3, 2]] * 3),
        ("0,1,2\n5,3,9\n", {"header": False}, [[0, 1, 2], [5, 3, 9]]),
    ],
)
def test_the_ambiguous_is_refused_until_an_option_settles_it(read, tmp_path, text, option, values):
    with pytest.raises(InputError, match=rf"ambiguous.*input\.{next(iter(option))}"):
        read(save(tmp_path, text))
    assert_array_equal(read(save(tmp_path, text), **option).rows.read(), values)


def test_options_override_every_guess(read, tmp_path):
    path = save(tmp_path, "1:2\n3:4\nč:y\n5,5:6\n".encode("cp1250"))
    dataset = read(path, delimiter=":", skip_rows=2, encoding="cp1250", decimal=",")
    assert (dataset.layout.columns, dataset.rows.read().tolist()) == (["č", "y"], [[5.5, 6]])


@pytest.mark.parametrize("gap", ["", " ", "NA", "n/a", "NaN", "null", "None", "#N/A", "-", "?"])
@pytest.mark.parametrize("first", [False, True])
def test_spellings_of_a_missing_value(read, tmp_path, gap, first):
    rows = [f"{gap};1", "2,5;7", "4,5;9"][:: 1 if first else -1]
    dataset = read(save(tmp_path, "\n".join(rows)), missing="mean")
    assert sorted(dataset.rows.read().tolist()) == [[2.5, 7], [3.5, 1], [4.5, 9]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "empty"),
        ("a,b\nx,y\nz,w\n", "no numeric column"),
        ("a,b\n1,2\n\n3,oops\n5,6\n", r"row 2 \(line 4\), column 'b': 'oops' is not a number"),
        ("a,b\noops,2\n3,4\n5,6\n", r"row 1 \(line 2\), column 'a': 'oops'"),
        ("1.5,oops,2\n3,4,1\n5,6,1\n", r"row 1 \(line 1\), column 'column2': 'oops'"),
        ("a,b\n1,2\n3,inf\n5,6\n", "row 2 .* 'inf' is not a number"),
        ("a,b,c\n1,2,3\n3,4\n5,6,7\n", "line 3 has 2 cells"),
        ("a,b,c\n1,2\n3,4,4\n5,6,7\n", "line 2 has 2 cells"),
        ('a,b\n1,x\n2,y\n3,"z\n4,w\n', "line 4 opens a quote"),
        ("a,b\n1,(2)\n3,(4)\n9,6\n", r"'\(2\)' is not a number \(and 1 more"),
        ("n,a,b\n" + "x,1.5,2\n" * 4 + "Total,6,8\n", "row 5 .* the total"),
        ("n,a,b\n" + "x,1.5,2\n" * 4 + "Summe,6,8\n", "last row .* sums"),
        ("n,a\nx,1\ny,5\nMean:,3\n", "row 3 .* the mean"),
        (",a,b\nunit,mm,kg\nx,1,2\ny,3,5\n", r"row 1 \(line 2\) holds words in every feature"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "line 2 opens a quote"),
        ("a,a\n1,2\n5,3\n", "2 columns named 'a'"),
        ("a,b\n1,\n,4\n5,\n6,6\n", r"missing cells in a \(1\), b \(2\).*input.missing"),
        (CLEAN.encode("utf-16-le"), "input.encoding"),
    ],
)
def test_a_fault_is_named_and_placed(read, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path, text))


def test_what_comes_late_in_a_long_file_counts(read, tmp_path):
    body = "a,b,name\n" + '5,7,"two\nlines"\n' * 200_000
    dataset = read(save(tmp_path, (body + "1.7,2,é\n").encode("cp1252")), id="a", label="name")
    assert dataset.rows.read()[-2:].tolist() == [[7], [2]]
    assert [column[-2:] for column in carried(dataset)] == [["5", "1.7"], ["two\nlines", "é"]]
    with pytest.raises(InputError, match=r"row 200001 .*'1,700' is not a number"):
        read(save(tmp_path, body + '"1,700",2,x\n'))


def test_compressed_text(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("folder/x.csv", SAVED_AS["utf-16"])
        archive.writestr("__MACOSX/._x.csv", "junk")
    packed = gzip.compress(EUROPEAN.encode("cp1252"))
    for path in (tmp_path / "x.zip", save(tmp_path, packed, "x.csv.gz")):
        assert_array_equal(read(path, id="id").rows.read(), VALUES)
    with pytest.raises(InputError, match="is complete"):
        read(save(tmp_path, packed[:-12], "x.csv.gz"))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=80)
@given(
    delimiter=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    header=st.booleans(),
    shape=st.tuples(st.integers(3, 9), st.integers(1, 5)),
    words=st.lists(st.text('ab ,;"é', min_size=1).map(lambda s: f"x{s}y"), min_size=9),
)
def test_whatever_the_csv_module_writes_is_read_back(
    read, tmp_path, delimiter, mark, quoting, header, shape, words
):
    values = np.random.default_rng(shape).normal(size=shape)
    with (tmp_path / "x.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
        writer.writerows([["name", *"pqrst"[: shape[1]]]] * header)
        writer.writerows(
            [w, *(str(v).replace(".", mark) for v in row)]
            for w, row in zip(words, values, strict=False)
        )
    assert_array_equal(read(tmp_path / "x.csv").rows.read(), values)


def test_skipping_a_row_of_bare_delimiters_is_said(read, tmp_path):
    assert "only delimiters" in read(save(tmp_path, "a,b\n1,5\n,\n3,2\n")).notes[0]
    assert not read(save(tmp_path, "a,b\n1,5\n\n3,2\n")).notes
