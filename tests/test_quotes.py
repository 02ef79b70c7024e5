"""Delimited text whose quotes break the standard's rules, and its rows that aren't rows."""

import csv
import io

import pytest
from tables import kept

import widedeep
from widedeep import InputError


def table(names, separator=","):
    """With no quoting, as many exports are written."""
    lines = [["x", "name", "note"], *([str(number), name, "z"] for number, name in enumerate(names))]
    return "".join(separator.join(line) + "\n" for line in lines)


@pytest.mark.parametrize("separator", [",", "\t", ";"])
@pytest.mark.parametrize("closing", ['"Big" Apple', 'Big Apple"', "no other quote"])
@pytest.mark.parametrize("between", [0, 190])
def test_stray_quotes_swallow_no_row(line, file, separator, closing, between):
    names = ["Oslo", '"Weird Al', *["Lima"] * between, closing, "5 ft 3", "Pune"]
    assert kept(line, file(table(names, separator)), "name")["name"] == names


def test_an_odd_number_between_stray_quotes_changes_nothing(line, file):
    names = ['"Weird Al', *["Lima"] * 30, '12"']
    assert kept(line, file(table(names).replace("\n7,", "\nNULL,").replace("\n8,", "\n.5,")), "name")["name"] == names
    assert kept(line, file('x\ta\tb\n1\t"Weird\t12"\n'), "a", "b") == {"a": ['"Weird'], "b": ['12"']}


def test_quotes_that_may_enclose_rows_or_a_text_are_refused(line, file):
    with pytest.raises(InputError, match=r"line 2: .*data\.quotes"):
        line.predict(file('x,a,b\nNA,"Weird,z\n' + "NA,b,z\n" * 3 + 'NA,12",z\n'))


def test_stray_quotes_leave_the_proper_ones_working(line, file):
    written = ['"Paris, TX"', '"Weird Al', '"two\nlines"', '5" disk', '"say ""hi"""']
    assert kept(line, file(table(written)), "name")["name"] == [
        "Paris, TX",
        '"Weird Al',
        "two\nlines",
        '5" disk',
        'say "hi"',
    ]


def test_a_stray_quote_late_in_a_large_file(line, file):
    names = [*["a name of some length"] * 60_000, '"Weird Al', "Lima", 'Big Apple"']
    assert kept(line, file(table(names, "\t")), "name")["name"] == names


def test_a_text_of_several_lines_stays_one_cell_though_each_line_has_a_comma(line, file):
    texts = ["12 Main St\nSpringfield, IL", "Posted March 3, 2020\nGreat", "plain"]
    for header, rows in (["x", "text"], enumerate(texts)), (["text", "x"], zip(texts, range(3), strict=True)):
        csv.writer(text := io.StringIO()).writerows([header, *rows])
        assert kept(line, file(text.getvalue()), "text")["text"] == texts


def test_sparks_escapes(line, file):
    written = [r'"say \"hi\""', r'"5\""', r'"a\",b"', r'"two \"\nlines"'.replace(r"\n", "\n"), r"C:\dir"]
    assert kept(line, file(table(written)), "name")["name"] == ['say "hi"', '5"', 'a",b', 'two "\nlines', r"C:\dir"]


def test_a_standard_cell_may_end_in_a_backslash(line, file):
    assert kept(line, file(table([r'"C:\dir\"', '"a,b"'])), "name")["name"] == ["C:\\dir\\", "a,b"]


def test_the_option_says_what_quotes_are(line, file):
    path = file(table(['"a', 'b"', '"c"']))
    assert kept(line, path, "name", quotes=False)["name"] == ['"a', 'b"', '"c"']
    assert kept(line, path, "name", quotes=True)["name"] == ["a,z\n1,b", "c"]


@pytest.mark.parametrize("row", ["a" * 5_000_000, '"' + "a\n" * 2_500_000 + '"'], ids=["plain", "quoted"])
def test_the_limit_on_a_row_holds_late_in_a_file(line, file, row):
    with pytest.raises(InputError, match=r"line 302: .*4 MB, the limit"):
        line.predict(file(table([*["a"] * 300, row, "b"])))


def test_a_repeated_header_is_no_row(line, file, tmp_path):
    path = file("\ufeffx,y\n1,yes\n2,no\n" * 3)
    result = line.predict_to(path, tmp_path / "out.csv")
    assert result["rows"] == 6 and "skipped 2 rows that repeat the header" in result["warnings"][0]
    assert widedeep.init(path, "y", verbose=False).task == "binary"
    with pytest.raises(InputError, match="line 5, column 'x': 'oops'"):
        line.predict(file("x,y\n1,yes\nx,y\n2,no\noops,no\n"))


@pytest.mark.parametrize(
    ("last", "is_row"),
    [
        ("Total;99,5", False),
        ("Total;99,5\nAverage;7,1", False),
        ("Total 2024;99,5", False),
        ("Grand total:;99,50", False),
        (";99,5", False),
        ("Total;4,5", True),
        (";4,5", True),
    ],
)
def test_a_row_of_totals_is_no_row(line, file, last, is_row):
    rows = "".join(f"Shell;{number},5\n" for number in range(13)) + "BP;15\n"
    assert len(line.predict(file(f"brand;x\n{rows}{last}\n"))) == 14 + is_row


def test_a_last_row_that_is_a_sum_by_chance_is_a_row(line, file):
    assert len(line.predict(file("title,x\nAlien,1\nHeat,2\nTotal Recall,3\n"))) == 3
    assert len(line.predict(file("brand,flag,x\nBP,1,2\n" + "Shell,0,2\n" * 20 + "Total,1,3.5\n"))) == 22
