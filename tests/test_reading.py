"""Files as people save them."""

import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import read

from widedeep import InputError
from widedeep.data.blocks import AsNumbers, Reading

CLEAN = "name,unit price,y\nÅsa,1.5,0\nBo,2,1\n"
EXPECTED = {"name": ["Åsa", "Bo"], "unit price": ["1.5", "2"], "y": ["0", "1"]}


def cells(data, columns=tuple(EXPECTED), **format):
    blocks = read(data, columns, **format)
    return {name: [cell.strip() for block in blocks for cell in block[Reading(name)].to_pylist()] for name in columns}


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n,,\n", "\n  \n", ",\n")),
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        "Sales report\n\n" + CLEAN,
        "\ufeffSales, by name,\r\n\r\n,,\r\n" + CLEAN,
        '"Sales\nreport"\n' + CLEAN,
        "sep=,\n" + CLEAN,
        *(CLEAN.replace("y\n", f"y\n{rule}\n") for rule in ("----,----,--", ",-,")),
        CLEAN.replace("name,unit price,y", " NAME ,Unit_Price,Y"),
        '"name","unit price","y"\n"Åsa","1.5","0"\n"Bo","2","1"\n',
        'y,note,name,unit price\n0,"two\nlines; and, more",Åsa,1.5\n1,,Bo,2\n',
    ],
)
def test_the_same_table_however_it_is_saved(file, content):
    assert cells(file(content)) == EXPECTED


def test_a_row_that_holds_a_columns_name_is_not_the_header(file):
    assert cells(file("spam,,\n,size,spam\n0,3,spam\n1,4,ham\n"), ["spam"]) == {"spam": ["spam", "ham"]}


def test_gzip_and_awkward_paths(file):
    assert cells(file(gzip.compress(CLEAN.encode()), "a [1]'s.csv.gz")) == EXPECTED
    lines = '{"name": "Åsa", "unit price": 1.5, "y": 0}\n{"y": "1", "name": "Bo", "unit price": 2}\n'
    assert cells(file(lines, "y=9/a [1]'s.jsonl")) == EXPECTED


def test_folders_and_globs_are_read_in_name_order(file, tmp_path):
    file("y,name,unit price\n1,Bo,2\n", "days/2.csv")
    file("name;unit price;y\nÅsa;1.5;0\n", "days/1.csv")
    file("Not data", "days/README.txt")
    assert cells(tmp_path / "days") == cells(f"{tmp_path}/days/*.csv") == EXPECTED


@pytest.mark.parametrize("header", ["", "|A title\n", "name,unit price,y\n"])
def test_names_serve_files_without_a_header(file, header):
    assert cells(file(header + "Åsa, 1.5, 0\nBo, 2, 1\n\n"), names=list(EXPECTED)) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_named_not_guessed(file, encoding):
    path = file(CLEAN.encode(encoding))
    with pytest.raises(InputError, match=r"isn't utf-8 text.*data\.encoding"):
        cells(path)
    assert cells(path, encoding=encoding) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CLEAN + "Cy,3\n", "line 4: found 2 cells"),
        (CLEAN + "\nCy,3,1,9\n", "line 5: found 4 cells"),
        (CLEAN + 'Cy,3,"1\nDi,4,0\n', "line 4.*quotes"),
        (CLEAN + "Bo,2,1\n" * 5000 + "Cy\n", "line 5004: found 1 cells"),
        ((CLEAN + "Bo,2,1\n" * 5000).encode() + b"\xe9,1,1\n", "isn't utf-8"),
        ("name,unit price,y,y\nA,1,0,1\n", "2 columns named 'y'"),
        ("name,unit prize,y\nA,1,0\n", "no column 'unit price'.*Did you mean 'unit prize'"),
    ],
    ids=range(8),
)
def test_malformed_files_are_refused_with_the_place(file, content, message):
    with pytest.raises(InputError, match=message):
        cells(file(content))


@pytest.mark.parametrize("name", ["rows.parquet", "rows.jsonl", "rows.csv.gz", "rows.xlsx"])
def test_a_file_that_is_not_what_its_name_says(file, name):
    with pytest.raises(InputError, match=name):
        cells(file(CLEAN, name))


def test_an_error_counts_lines_as_an_editor_does(file):
    path = file('Title\n\nnote,x\n"a\nb",1\n\n,\nc,oops\n')
    with pytest.raises(InputError, match=r"rows\.csv, line 8, column 'x': 'oops'"):
        read(path, ["x"], AsNumbers)


@given(
    st.lists(st.lists(st.text('a1 ,;|\t"\n#', max_size=5), min_size=2, max_size=2), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
)
def test_whatever_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(
        [["row", "x", "y"], *(["r", *row] for row in rows)]
    )
    (path := tmp_path_factory.mktemp("csv") / "rows.csv").write_text(text.getvalue(), newline="")
    assert cells(path, ["x", "y"]) == {"x": [x.strip() for x, _ in rows], "y": [y.strip() for _, y in rows]}
