"""Text whose header, marker lines or units could pass for data, or hide it."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from scalekpca.errors import InputError
from tests.io.test_declared import copied
from tests.io.test_text import save

RNG = np.random.default_rng(0)
SHIFTS = np.linspace(200, 1800, 40).round(2)
COUNTS = (RNG.uniform(0.5, 1.5, (20, 1)) * (1000 + 600 * np.sin(SHIFTS / 90))).round(1)
RISING = (RNG.uniform(0.5, 1.5, (20, 1)) * np.sort(RNG.uniform(200, 1800, 40))).round(1)
GENES = RNG.normal(8, 2, (12, 3)).round(3)


def lines(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def named(values):
    return [[f"s{i}", *row] for i, row in enumerate(values)]


def following_the_advice(read, path, choice):
    """Settle a first header, and then a second one in either way that its error gives."""
    options = {}
    for _ in range(4):
        try:
            return read(path, **options)
        except InputError as refusal:
            text = str(refusal)
        if "ambiguous" in text:
            options["header"] = True
        elif choice == "skip":
            options["header"] = int(re.search(r"To skip it, set input.header to (\d+)", text)[1])
        else:
            options = {"skip_rows": int(re.search(r"skip_rows to (\d+)", text)[1]), "header": True}
    pytest.fail(text)


@pytest.mark.parametrize("choice", ["skip", "rename"])
@pytest.mark.parametrize("body", [COUNTS, RISING, COUNTS / 5000])
@pytest.mark.parametrize(
    "header",
    [
        [["sample", *SHIFTS]],
        [["", *SHIFTS[::-1]]],
        [["wavenumber", *(1e7 / SHIFTS).round(1)], ["wavelength", *SHIFTS]],
        [["Spectra of 2024"], ["name", *(f"b{i}" for i in range(40))], ["nm", *SHIFTS]],
        [
            ["", *(f"b{i}" for i in range(40))],
            ["", *(f"u{i}" for i in range(40))],
            ["s"] + [""] * 40,
        ],
        [["sample", *(f"{shift} nm" for shift in SHIFTS)]],
    ],
)
def test_no_header_row_becomes_a_sample(read, tmp_path, header, body, choice):
    if choice == "rename" and not header[-1][-1]:
        header = header[:-1]
    path = save(tmp_path, lines(header + named(body)))
    assert_array_equal(following_the_advice(read, path, choice).rows.read(), body)


def test_sample_numbers_above_measurements(read, tmp_path):
    path = save(tmp_path, lines([["gene", 1005, 1001, 1017, 1003], *named(COUNTS[:, :4] + 0.05)]))
    with pytest.raises(InputError, match=r"ambiguous.*input.header"):
        read(path)


def test_a_first_row_that_only_looks_like_a_header_can_be_kept(read, tmp_path):
    values = np.vstack([SHIFTS, COUNTS])
    path = save(tmp_path, lines([[f"b{i}" for i in range(40)], *values]))
    assert_array_equal(read(path, header=1).rows.read(), values)


@pytest.mark.parametrize("body", [COUNTS, RISING])
def test_spectra_with_no_header_are_not_doubted(read, tmp_path, body):
    assert_array_equal(read(save(tmp_path, lines(body))).rows.read(), body)


def test_a_named_column_before_wavelengths(read, tmp_path):
    dataset = read(save(tmp_path, lines([["brix", *SHIFTS[1:]], *COUNTS])), exclude=["brix"])
    assert_array_equal(dataset.rows.read(), COUNTS[:, 1:])


TABLE = lines([["ID_REF", "GSM1", "GSM2", "GSM3"], *named(GENES)], "\t")
GEO = '!Series_title\t"A study"\n\n' + "!Sample_taxid\t9606\t9606\t9606\n" * 500
GCT = "#1.2\n12\t3\n" + re.sub(r"(?m)^(\w+)\t", r"\1\tna\t", TABLE).replace("na", "Description", 1)
MARKED = {
    "x.gct": GCT,
    "padded.gct": GCT.replace("#1.2\n12\t3", "#1.2\t\t\t\t\n12\t3\t\t\t"),
    "geo.txt": f"{GEO}!series_matrix_table_begin\n{TABLE}!series_matrix_table_end\n",
    "count.pts": "12\n" + lines(GENES, " "),
    "vectors.txt": "12 3\n" + lines(named(GENES), " "),
    "query.txt": TABLE + "(12 rows)\n",
    "notes.tsv": TABLE + "\t\t\t\nSource: the census\t\t\t\n* rounded\t\t\t\n",
}


@pytest.mark.parametrize("name", MARKED)
def test_marker_lines_do_no_harm(read, tmp_path, name):
    assert_array_equal(read(save(tmp_path, MARKED[name], name)).rows.read(), GENES)


@pytest.mark.parametrize("name", ["x.gct", "geo.txt"])
def test_genes_in_rows(read, tmp_path, name):
    path = save(tmp_path, MARKED[name], name)
    assert "set input.transpose" in read(path).notes[0]
    dataset = read(path, transpose=True, exclude=["GSM2", "s0"])
    assert_array_equal(dataset.rows.read(), GENES[1:, [0, 2]].T)
    assert dataset.layout.columns == [f"s{i}" for i in range(1, 12)]
    assert (copied(dataset), dataset.notes) == ({"id": ["GSM1", "GSM3"]}, ())


@pytest.mark.parametrize("first", [SHIFTS[:12], RNG.permutation(9000)[:12]])
def test_numbers_that_name_the_features_are_no_sample(read, tmp_path, first):
    path = save(tmp_path, lines([list("qabc"), *zip(first, *GENES.T, strict=True)]))
    assert_array_equal(read(path, transpose=True).rows.read(), GENES.T)


@pytest.mark.parametrize("last", ["s12\t1.5\n", "the end\n" + "s12\t1\t2\t3\n"])
def test_a_cut_row_or_a_line_within_the_table_is_no_marker(read, tmp_path, last):
    with pytest.raises(InputError, match="line 14 has"):
        read(save(tmp_path, TABLE + last))


@pytest.mark.parametrize(
    "cells",
    [
        ["$1,200.50", "-$3.00", "$0.25"],
        ["$1,200.50", "($3.00)", "0.25"],
        ["1.200,50 €", "-3,00 €", "0,25 €"],
        ["USD 1200.5", "USD -3", "USD 0.25"],
        ["1200.5%", "-3 %", "0.25%"],
        ["1200.5 kg", "-3 kg", ".25kg"],
        ["1.2005e3 µg/m³", "-3 µg/m³", "0.25 µg/m³"],
    ],
)
@pytest.mark.parametrize("header", ["x;y\n", ""])
def test_numbers_with_one_unit(read, tmp_path, cells, header):
    dataset = read(save(tmp_path, header + lines(zip(cells, [7, 2, 5], strict=True), ";")))
    assert_array_equal(dataset.rows.read(), [[1200.5, 7], [-3, 2], [0.25, 5]])


@pytest.mark.parametrize(("usual", "odd"), [("kg", "300 g"), ("%", "0.05"), ("", "12k")])
def test_a_cell_in_another_unit_is_an_error(read, tmp_path, usual, odd):
    rows = [["x", "y"], *([f"{i * i + 1}.5{usual}", i % 3] for i in range(9)), [odd, 1]]
    with pytest.raises(InputError, match=rf"row 10 .*'{odd}' is not a number in the unit"):
        read(save(tmp_path, lines(rows)))


def test_codes_with_digits_are_not_numbers(read, tmp_path):
    rows = [[f"{i + 4}th", f"{i}{'ABCD'[i % 4]}", f"A{i}", f"{i}_at", i * i / 8] for i in range(12)]
    dataset = read(save(tmp_path, lines([["rank", "seat", "lot", "probe", "x"], *rows])))
    assert dataset.layout.columns == ["x"]
