"""What a column's cells are read as: numbers, dates, missing values or levels."""

import re
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest
from commands import fitted
from table_files import GERMAN, columns, one_column

from cartcore.cli.messages import CommandError


@pytest.mark.parametrize("stray", ["12x", "1O", "#DIV/0!", "<5", "1.2.3", "2020-01-01"])
def test_one_stray_cell_is_named_however_deep_it_lies(opened, stray):
    above = 'x,note,y\n1,"two\nlines",a\n\n2,,\n' + "3,,b\n" * 30_000
    with pytest.raises(CommandError, match=f"line 30006, column 'x': '{stray}' is not a number"):
        columns(opened(f"{above}{stray},,a\n"))


def test_stray_cells_in_a_target_and_in_parquet(opened):
    with pytest.raises(CommandError, match="line 3, column 'y': 'oops'"):
        columns(opened("x,y\n1,2.5\n2,oops\n3,4\n"))
    with pytest.raises(CommandError, match="row 2, column 'x': 'oops'"):
        columns(opened({"x": ["1", "oops", "3"], "y": [1, 2, 3]}))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$12", "-$1,200.50", "0"], [12, -1200.5, 0]),
        (["12%", "7.5%"], [12, 7.5]),
        (["3.5 kg", "4kg"], [3.5, 4]),
        (["(3.50)", "4-", "\u22125", "\uff11\uff12"], [-3.5, -4, -5, 12]),
        (["1 200", "1\u00a0234,5"], [1200, 1234.5]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234,567", "12,34,567"], [1234567, 1234567]),
        (["0,125", "1,030"], [0.125, 1.03]),
        (["0", "0", "0.0", "74 bhp", "88 bhp"], [0, 0, 0, 74, 88]),
        (["₹1,20,000", "₹950"], [120000, 950]),
        (["R$ 12,50", "R$ 7"], [12.5, 7]),
        (["CHF 1'200", "CHF 80"], [1200, 80]),
        ([f"{n} months" for n in range(30)], list(range(30))),
    ],
)
@pytest.mark.parametrize("sep", ",;")
def test_numbers_as_people_write_them(opened, cells, values, sep):
    assert columns(opened(one_column(*cells, sep=sep)))["x"] == values
    assert columns(opened(one_column(*cells, sep=sep)), categorical=["x"])["x"] == cells


@pytest.mark.parametrize("stray", ["300 g", "300", "10\u00b2 kg", "1,5 kg"])
def test_a_column_has_one_unit_and_one_decimal_mark(opened, stray):
    with pytest.raises(CommandError, match=f"line 4.*'{stray}' is not a number in kg"):
        columns(opened(one_column("1.5 kg", "2.5 kg", stray)))


@pytest.mark.parametrize(("cell", "sep"), [("1.030", ";"), ("1,030", ";"), ("1,030", ",")])
def test_a_mark_that_may_be_either_is_not_guessed(opened, cell, sep):
    content, mark = one_column("7", cell, sep=sep), cell[1]
    with pytest.raises(CommandError, match=rf"line 3.*'{cell}' may be .*--decimal \. or --decimal"):
        columns(opened(content))
    assert columns(opened(content, decimal=mark))["x"] == [7, 1.03]
    assert columns(opened(content, decimal=".,".replace(mark, "")))["x"] == [7, 1030]


def test_one_column_shows_the_decimal_mark_of_another(opened):
    content = "x;z;y\n1.030;2,5;a\n7;1;b\n"
    assert columns(opened(content))["x"] == [1030, 7]
    with pytest.raises(CommandError, match="may be"):
        columns(opened(content), ignore=["z"])


def test_numbers_keep_every_bit(opened):
    numbers = [0.1, 0.1 + 2**-56, 5e-324, -1.7976931348623157e308]
    for padding in ("", "\u00a0"):
        content = "x,y\n" + "".join(f"{x!r}{padding},{x!r}\n" for x in numbers)
        assert columns(opened(content)) == {"x": numbers, "y": numbers}


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d %H:%M", "%Y/%m/%d", "%d %b %Y", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%y"),
        *("%B %d, %Y", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M %p"),
        *("%Y%m%dT%H%M%S", "%Y%m%dT%H%M", "%Y%m%d %H:%M:%S", "%G-W%V-%u", "%d/%m/%Y %H.%M.%S"),
    ],
)
def test_dates_that_can_mean_one_thing(opened, form):
    hour = 15 if "%H" in form or "%I" in form else 0
    days = [datetime(2024, 2, 1, hour)] * 30 + [datetime(2024, 2, 28, hour)]
    assert columns(opened(one_column(*(f"{day:{form}}" for day in days))))["x"] == days


def test_dates_that_need_a_format_or_mending(opened):
    local = one_column("01/02/2024", "01/03/2024")
    with pytest.raises(CommandError, match=r"line 2.*'01/02/2024'.*--date-format '%d/%m/%Y'"):
        columns(opened(local))
    assert columns(opened(local, date_format="%d/%m/%Y"))["x"][0] == datetime(2024, 2, 1)
    swapped = opened(one_column("2024-01-02"), date_format="%Y-%d-%m")
    assert columns(swapped)["x"] == [datetime(2024, 2, 1)]
    with pytest.raises(CommandError, match=r"line 3.*'2024-02-30'"):
        columns(opened(one_column("2024-02-01", "2024-02-30")))
    with pytest.raises(CommandError, match=r"line 3.*'02/28/2024'"):
        columns(opened(one_column("28/02/2024", "02/28/2024")))


def test_an_offset_is_kept_whoever_parses_it(opened):
    for cell in "2024-02-01T10:00+01:00", " 2024-02-01 10:00+0100 ":
        assert columns(opened(one_column(cell)))["x"] == [datetime(2024, 2, 1, 9, tzinfo=UTC)]


def test_parquet_types(opened):
    table = {"price": [Decimal("1.10"), None], "new": [True, False], "y": [1.5, 2.5]}
    assert columns(opened(table)) == table | {"price": [1.1, None]}
    assert columns(opened(table, decimal=","))["price"] == [1.1, None]


def test_words_for_missing_in_parquet_are_only_those_stated(opened):
    codes = pa.array(["NA", "-"]).dictionary_encode()
    table = {"x": [-999, 1], "text": ["NA", "-"], "codes": codes, "y": ["NA", "null"]}
    expected = table | {"x": [None, 1], "text": ["NA", None], "codes": ["NA", None]}
    assert columns(opened(table, na=("-999", "-"))) == expected


def test_a_code_for_missing_matches_in_any_spelling(opened):
    found = columns(opened("x,y\n-999.0,1.5\n2,2.5\n3,-999.00\n", na=("-999",)))
    assert found == {"x": [None, 2], "y": [1.5, 2.5]}


def test_numbers_outnumbered_by_a_word_for_missing_do_not_become_levels(opened):
    cells = ["unknown"] * 20 + ["1.5", "2", "7", "9"]
    with pytest.raises(CommandError, match=r"line 2, column 'x'.*--na='unknown'"):
        columns(opened("x,y\n" + "".join(f"{cell},a\n" for cell in cells)))


def test_a_number_in_another_notation_is_not_offered_as_missing(opened):
    with pytest.raises(CommandError, match="mend it, or pass --decimal;"):
        columns(opened(GERMAN, decimal="."))


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="Parquet cannot hold views")
def test_views_of_text_in_parquet(opened):
    table = {"x": [1, 2, 3], "y": pa.array(["a", None, "b"], pa.string_view())}
    assert columns(opened(table)) == {"x": [1, 3], "y": ["a", "b"]}


@pytest.mark.parametrize(
    ("cell", "sep"),
    [
        *((cell, ",") for cell in ("$48,250 ", "£48,250", "48,250 €", "48,250 km", "USD 48,250")),
        *(("$48,250", "\t"), ("USD 48,250", "|")),
        *((cell, sep) for cell in ("48.250 €", "EUR 48.250", "R$ 48.250") for sep in ",;\t"),
    ],
)
def test_whole_amounts_need_no_flag(opened, cell, sep):
    assert columns(opened(one_column(cell, sep=sep)))["x"] == [48250]


def test_the_price_of_fuel_is_no_whole_amount(opened):
    assert columns(opened(one_column("$3.459")))["x"] == [3.459]


@pytest.mark.parametrize("sep", ",;\t|")
def test_a_whole_amount_settles_the_smaller_ones(opened, sep):
    content = one_column("500 €", "900 €", "1.250 €", "89.250 €", sep=sep)
    assert columns(opened(content))["x"] == [500, 900, 1250, 89250]


@pytest.mark.parametrize(
    ("cell", "sep"),
    [
        *((cell, sep) for cell in ("€1,250", "1,459 €", "18,250 kg") for sep in ";\t|"),
        *((cell, sep) for cell in ("1.250 €", "$48.250", "48.250 kr") for sep in ",\t"),
    ],
)
def test_an_amount_that_may_have_three_decimals_is_not_guessed(opened, cell, sep):
    with pytest.raises(CommandError, match=f"'{re.escape(cell)}' may be .*--decimal"):
        columns(opened(one_column(cell, sep=sep)))


@pytest.mark.parametrize("other", ["2.5", "1.125"])
def test_whole_euros_beside_decimal_points_are_not_guessed(opened, other):
    with pytest.raises(CommandError, match=r"'89\.250 €' may be"):
        columns(opened(f"x,z,y\n89.250 €,{other},a\n"))


def test_small_amounts_in_training_settle_no_mark(run):
    predict = fitted(run, "x,y\n500 €,low\n900 €,high\n")
    assert predict("x,id\n1.250 €,1\n89.250 €,2\n") == "high high"
    assert "may be" in predict("x,id\n1.250 €,1\n", status=1)


@pytest.mark.parametrize(
    "labels",
    [
        ["direct", "1 stop", "1 stop", "1 stop", "2 stops"],
        ["direct", "1 stop", "2 stops", "3 stops"],
        ["0", "1", "2", "3+"],
        ["< 1 year", "1 year", *(f"{n} years" for n in range(2, 10)), "10+ years"],
        ["500 g", "1 kg"],
        ["1.2.0", "1.2.1"],
        ["10-10-10", "5-10-5", "20-20-20", "46-00-00"],
    ],
)
def test_a_few_labels_are_a_category_whatever_they_look_like(opened, capsys, labels):
    assert columns(opened(one_column(*labels * 3)))["x"] == labels * 3
    assert "categories: 'x'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "strays"),
    [
        *(
            ([f"2024-01-{day:02}" for day in range(1, n_days)], strays)
            for n_days in (3, 11)
            for strays in (["2024-01-32"], ["TBD"], ["later"] * 3)
        ),
        ([f"{n}%" for n in range(0, 100, 10)], ["3o%"]),
        ([f"{n} kg" for n in range(1, 11)], ["3 lb"]),
        ([f"{n} kg" for n in range(1, 11)], ["3 lb"] * 2),
        (range(18, 33), ["."] * 3),
        (range(1, 4), ["-"] * 4),
        (range(1, 4), ["unknown"] * 4),
        (range(1, 4), ["2o", "l"]),
    ],
)
def test_a_stray_cell_makes_no_labels_of_values_that_recur(opened, values, strays):
    with pytest.raises(CommandError, match=f"'{strays[0]}' is not a .*--categorical 'x'"):
        columns(opened(one_column(*[*values] * 4, *strays)))


def test_a_stray_cell_makes_no_classes_of_a_quantity(opened):
    content = "x,y\n" + "".join(f"1,{n // 4}.5\n" for n in range(60)) + "1,-\n" * 2
    with pytest.raises(CommandError, match=r"column 'y': '-' is not a number.*--na='-'"):
        columns(opened(content))


def test_a_repeated_header_is_no_label(opened):
    with pytest.raises(CommandError, match="repeats the header"):
        columns(opened("x,y\n0,a\n1,b\n" * 3))


def test_times_with_full_stops_are_no_dates(opened):
    times = [f"{hour}.{minute:02}.00" for hour in range(24) for minute in (0, 10, 30)]
    assert columns(opened(one_column(*times * 2, sep=";")))["x"] == times * 2


@pytest.mark.parametrize(
    ("labels", "is_code"),
    [
        *((labels, True) for labels in ("NA DE NO", "na de fr", "NA EU Asia", "NA Europe Asia")),
        ("NA EMEA LATAM APAC Other", True),
        ("nan cat dog", False),
        ("NA yes no", False),
    ],
)
def test_a_code_that_spells_missing_stays_apart_from_the_gaps(opened, labels, is_code):
    code, *others = labels.split()
    content = one_column(code, *others, "")
    for flags in {}, {"categorical": ["x"]}:
        assert columns(opened(content), **flags)["x"] == [code if is_code else None, *others, None]
    assert columns(opened(content, na=[code]))["x"] == [None, *others, None]


def test_na_among_words_is_missing_if_nothing_else_is_and_in_a_target(opened):
    assert columns(opened(one_column("NA", "Bonn", "Kiel")))["x"] == [None, "Bonn", "Kiel"]
    assert columns(opened(one_column("NA", "EU", "APAC", "Other")))["x"][0] == "NA"
    assert columns(opened("x,y\n1,cat\n2,NA\n3,\n4,dog\n"))["y"] == ["cat", "dog"]
