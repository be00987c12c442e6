"""A user's table, from the file's bytes to the prepared arrays."""

import bz2
import contextlib
import datetime
import gzip
import hashlib
import io
import lzma
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from compression import zstd
from helpers import create_plan

from denn.core.errors import DennError
from denn.data import prepare, search
from denn.data.tables import header
from denn.plan.datasets import DatasetRegistry, create_file_resolver
from denn.plan.schema import Params

pytestmark = pytest.mark.usefixtures("project_directory")
ROW_COUNT = 24
FRAME = pd.DataFrame(
    {
        "mass": [50.25 + 1.5 * (row * 7 % 24) for row in range(ROW_COUNT)],
        "price": [800 + 50 * (row * 5 % 24) for row in range(ROW_COUNT)],
        "region": ["Côte", "Nord", "Sud"] * 8,
        "fresh": [row % 4 < 2 for row in range(ROW_COUNT)],
        "kind": ["thé", "maté"] * 12,
    }
)
CLEAN = FRAME.to_csv(index=False)
HEADER, FIRST_ROW = CLEAN.splitlines()[:2]


def read_table(content, **options):
    """Return the Split and the SHA-256 of a file that holds `content`."""
    Path("table").write_bytes(content.encode() if isinstance(content, str) else content)
    params = Params(own_data={"mine": {"table": "table", "label": "kind", **options}})
    registry = DatasetRegistry(params)
    dataset = registry.get_dataset("mine")
    split = prepare.read_split(registry.sources[dataset.id], dataset, create_file_resolver(params))
    return split, prepare.summarize_split(dataset, split)["sha256"]


def format_csv(sep=",", decimal=".", **columns):
    return FRAME.assign(**columns).to_csv(index=False, sep=sep, decimal=decimal)


def format_prices(template, thousands=","):
    return [template.format(price).replace(",", thousands) for price in FRAME.price]


def replace_cell(column, row, text):
    values = FRAME[column].astype(object)
    values[row] = text
    return format_csv(**{column: values})


def create_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def create_workbook(sheets, **options):
    with pd.ExcelWriter(buffer := io.BytesIO()) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, **options)
    return buffer.getvalue()


def get_feature(split, name):
    """Return the description of the column `name`, and its parsed values."""
    columns = split.preprocessing["columns"]
    index = [column["name"] for column in columns].index(name)
    return columns[index], split.x[:, index]


def test_a_mixed_table_is_encoded_from_its_training_rows():
    split, _ = read_table(CLEAN)
    scalars = FRAME[["mass", "price", "fresh"]].astype(float)
    training = scalars.iloc[split.indices.train]
    regions = FRAME.region.iloc[split.indices.train].unique()
    expected = np.c_[
        (scalars - training.mean()) / training.std(ddof=0), pd.get_dummies(FRAME.region)[regions]
    ]
    np.testing.assert_allclose(split.transform(split.x), expected, atol=1e-12)
    assert [split.preprocessing["class_names"][label] for label in split.y] == list(FRAME.kind)


@pytest.mark.parametrize("column_count", [1, 6])
def test_a_numeric_table_keeps_the_bytes_of_record_format_1(column_count):
    """Stored records name their arrays by SHA-256, and were made with this formula."""
    rng = np.random.RandomState(0)
    x = (rng.randn(300, column_count) * 10.0 ** np.arange(column_count) + 1000).round(3)
    x[:, 3:4] = 0.1  # a constant column
    y = np.arange(300) % 3
    split, sha256 = read_table(pd.DataFrame(x).assign(kind=y).to_csv(index=False))
    training = x[split.indices.train]
    scaled = (x - training.mean(0)) / np.where(np.ptp(training, axis=0) == 0, 1, training.std(0))
    parts = (scaled[rows].astype("<f4").tobytes() + y[rows].tobytes() for rows in split.indices)
    assert sha256 == hashlib.sha256(b"".join(parts)).hexdigest()


EQUIVALENT_FILES = {
    "tabs": format_csv("\t"),
    "pipes": format_csv("|"),
    "spaces": CLEAN.replace(",", "  "),
    "bom_and_crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage_returns": CLEAN.replace("\n", "\r"),
    "utf_16": format_csv("\t").encode("utf-16"),
    "windows_1252": CLEAN.encode("cp1252"),
    "decomposed_accents": CLEAN.replace("é", "e\u0301", 5).replace("ô", "o\u0302", 3),
    "empty_rows": "\n" + CLEAN.replace("\n", "\n,,,,\n  \n"),
    "padding_and_case": CLEAN.replace("kind", "KIND").replace(",", "\xa0, "),
    "trailing_delimiters": HEADER + "\n" + CLEAN.partition("\n")[2].replace("\n", ",\n"),
    "title_rows": "Prices by kind,,,,\nexported,2024\nkind\n\n" + CLEAN,
    "sep_line": "sep=;\n" + format_csv(";"),
    "repeated_header": CLEAN.replace(FIRST_ROW, f"{FIRST_ROW}\n{HEADER}"),
    "decimal_commas": format_csv(";", ","),
    "thousands_points": format_csv(";", ",", price=format_prices("{:,}", ".")),
    "thousands_commas": format_csv(price=format_prices("{:,}")),
    "thousands_spaces": format_csv(price=format_prices("{:,}", "\u202f")),
    "currency": format_csv(price=format_prices("${:,.2f}")),
    "units": format_csv(mass=[f"{mass} kg" for mass in FRAME.mass]),
    "yes_and_no": CLEAN.replace("True", "Yes").replace("False", "no"),
    "shuffled_index": FRAME.set_axis(FRAME.price * 3).rename_axis(None).to_csv(),
    "index_saved_twice": pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv(),
    "row_numbers": format_csv(sample=range(101, 101 + ROW_COUNT)),
    "sparse_identifier": format_csv(PatientID=FRAME.price * 3),
    "free_text": format_csv(remark=[f'remark "{row}",\nsee' for row in range(ROW_COUNT)]),
    "empty_column": format_csv(spare=""),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstandard": zstd.compress(CLEAN.encode()),
    "macos_zip": create_zip({"a/": "", "a/t.csv": CLEAN, "__MACOSX/a/._t.csv": "x"}),
    "workbook": create_workbook({"notes": FRAME[["mass"]], "data": FRAME}, startrow=2, startcol=1),
    "workbook_with_text_numbers": create_workbook(
        {"data": FRAME.assign(mass=["50,25", *FRAME.mass[1:]])}
    ),
    "parquet": FRAME.astype({"region": "category"}).set_axis(FRAME.mass.tolist()).to_parquet(),
}


@pytest.fixture(scope="module")
def clean_sha256(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("clean")):
        return read_table(CLEAN)[1]


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_a_table_as_people_save_it_equals_the_clean_one(name, clean_sha256):
    split, sha256 = read_table(EQUIVALENT_FILES[name])
    assert sha256 == clean_sha256
    assert split.preprocessing["class_names"] == ["thé", "maté"]


@pytest.mark.parametrize("name", ["Tuë Rünâ-Doçröté", "Tote 👨\u200d🎨 ✅", "ÉéÉé", "绿茶"])
def test_utf_8_is_never_taken_for_another_encoding(name):
    assert read_table(CLEAN.replace("thé", name))[0].preprocessing["class_names"][0] == name


AMBIGUOUS_FILES = {
    "class_named_na": (
        CLEAN.replace("maté", "NA"),
        r"rows 3, 5, .* and 2 more: the label is missing.*`not_missing: \['NA'\]`",
        {"not_missing": ["NA"]},
    ),
    "padded_decimals": (
        format_csv(price=format_prices("{:,}", ".")),
        r"column 'price', row 3: '1\.050' may have a decimal mark or a thousands separator",
        None,
    ),
    "thousands_points_alone": (
        format_csv(";", price=format_prices("{:,}", "."), mass=(FRAME.mass * 4).astype(int)),
        "column 'price', row 3: .* set `decimal`",
        {"decimal": ","},
    ),
    "thousands_commas_alone": (
        format_csv(";", price=format_prices("{:,}"), mass=(FRAME.mass * 4).astype(int)),
        "column 'price', row 3: '1,050' .* set `decimal`",
        {"decimal": "."},
    ),
    "two_sheets": (
        create_workbook({"2023": FRAME[:6], "2024": FRAME}),
        r"the sheets \['2023', '2024'\] .* set `sheet`",
        {"sheet": 2024},
    ),
    "other_encoding": (
        CLEAN.replace("thé", "茶、").replace("é", "e").replace("ô", "o").encode("shift_jis"),
        "set `encoding`",
        {"encoding": "Shift-JIS"},
    ),
    "unnamed_column": (
        replace_cell("kind", 3, "EXTRA").replace("EXTRA", "maté,7"),
        "row 5 has a value in column 6, which has no name",
        {"ignore": [""]},
    ),
    "optional_last_column": (
        CLEAN.replace(HEADER, f"{HEADER},remark"),
        "row 2 has only 5 of the 6 required cells",
        {"ignore": ["Remark"]},
    ),
    "names_that_differ_in_case": (
        CLEAN.replace("Nord", "sud"),
        r"'Sud' \(row 4\) and 'sud' \(row 3\) differ only in letter case",
        {"types": {"Region": "categorical"}},
    ),
}


@pytest.mark.parametrize("name", AMBIGUOUS_FILES)
def test_an_ambiguous_table_is_refused_until_a_setting_resolves_it(name, clean_sha256):
    content, message, options = AMBIGUOUS_FILES[name]
    with pytest.raises(DennError, match=message):
        read_table(content)
    if options:
        assert read_table(content, **options)[1] == clean_sha256


INVALID_FILES = [
    (replace_cell("mass", 3, "heavy"), "column 'mass', row 5: 'heavy' is not a number"),
    (replace_cell("mass", 3, "inf"), "row 5: 'inf' is not a number"),
    (replace_cell("mass", 3, "1e99"), "row 5: '1e99' is not a finite number"),
    (replace_cell("mass", 3, "61,5"), "row 5: '61,5' is not a number when `decimal` is '.'"),
    (format_csv(mass=["5 g", *(f"{mass} kg" for mass in FRAME.mass[1:])]), "number in 'kg'"),
    *(
        (replace_cell("kind", 3, marker), "column 'kind', row 5: the label is missing")
        for marker in ("", "n/a", "null", "None", "<NA>", "-")
    ),
    (replace_cell("kind", 3, "Thé"), "'Thé' (row 5) and 'thé' (row 2) differ only in letter case"),
    (replace_cell("kind", 3, "café"), "class 'café' (row 5) needs at least 3 examples, but has 1"),
    (CLEAN + "61.5,900", "row 26 has only 2 of the 5 required cells"),
    (CLEAN + '1,2,3,4,"thé\n', "has an unclosed quotation mark"),
    (FIRST_ROW + "\n" + CLEAN, "row 1 above it is too wide to be a title"),
    (CLEAN.replace("kind", "class").replace("thé", "kind"), "row 2 names the label column"),
    (CLEAN.replace("kind", "class"), "must name the label column 'kind'"),
    (CLEAN.replace("mass", "Price"), "two columns named 'price'"),
    (FRAME[["kind"]].to_csv(), "has no feature column beside 'kind'"),
    (HEADER, "has a header, but no data rows"),
    ("", "is empty"),
    (gzip.compress(CLEAN.encode())[:-20], "is truncated"),
    (EQUIVALENT_FILES["workbook"][:-200], "is truncated"),
    (EQUIVALENT_FILES["parquet"][:-200], "is not a readable Parquet file"),
    (create_zip({"[Content_Types].xml": "<a"}), "is not a readable .xlsx workbook"),
    (create_zip({"a.csv": CLEAN, "b.csv": CLEAN}), "must hold one file, but holds 2"),
    (b"\xd0\xcf\x11\xe0" + bytes(99), "is an .xls workbook"),
]


@pytest.mark.parametrize(
    ("content", "message"), INVALID_FILES, ids=[message for _, message in INVALID_FILES]
)
def test_an_invalid_table_is_refused_with_the_cause(content, message):
    with pytest.raises(DennError, match=re.escape(message)):
        read_table(content)


@pytest.mark.parametrize(
    ("module", "limit", "content", "message"),
    [
        (search, "MAX_TABLE_BYTES", CLEAN, "larger than the limit"),
        (search, "MAX_TABLE_BYTES", gzip.compress(bytes(999)), "when decompressed"),
        (header, "MAX_CELLS", CLEAN, "has 125 cells"),
        (header, "MAX_COLUMNS", "kind" + ",x" * 100, "has 101 columns"),
    ],
    ids=["bytes", "decompressed_bytes", "cells", "columns"],
)
def test_a_table_beyond_a_limit_is_refused(monkeypatch, module, limit, content, message):
    monkeypatch.setattr(module, limit, 100)
    with pytest.raises(DennError, match=message):
        read_table(content)


def test_missing_features_are_imputed_with_the_training_median():
    indices = read_table(CLEAN)[0].indices
    missing_rows = [indices.train[0], indices.train[1], indices.val[0], indices.test[0]]
    mass, region = FRAME.mass.astype(object), FRAME.region.copy()
    mass[missing_rows], region[missing_rows] = ["", "n/a", "#DIV/0!", "-999.0"], ["", "?", "", "NA"]
    split, _ = read_table(format_csv(mass=mass, region=region), missing=[-999])
    imputed = FRAME.mass.copy()
    imputed[missing_rows] = FRAME.mass[indices.train[2:]].median()
    training, x = imputed[indices.train], split.transform(split.x)
    np.testing.assert_allclose(x[:, 0], (imputed - training.mean()) / training.std(ddof=0))
    assert get_feature(split, "region")[0]["categories"][0] is None
    assert np.flatnonzero(x[:, 3]).tolist() == sorted(missing_rows)


def test_held_out_rows_do_not_influence_the_training_arrays():
    original, _ = read_table(replace_cell("mass", 0, ""))
    train, val, test = original.indices
    frame = FRAME.assign(late=np.nan)
    frame.loc[0, "mass"] = np.nan
    frame.loc[[*val, *test], ["mass", "price", "region", "late"]] = [1e6, -5, "Est", 2.5]
    changed, _ = read_table(frame.to_csv(index=False))
    assert np.array_equal(
        original.transform(original.x[train]), changed.transform(changed.x[train])
    )
    assert not changed.transform(changed.x[test])[:, 3:].any()
    assert changed.preprocessing["excluded"] == {"late": "it has no values in the training rows"}


def test_only_the_most_frequent_categories_get_a_feature():
    frequent = [f"city {number}" for number in range(100)]
    cities = [f"village {number}" for number in range(50)] + frequent * 12
    frame = pd.DataFrame({"city": cities, "kind": np.arange(len(cities)) % 2})
    split, _ = read_table(frame.to_csv(index=False))
    assert sorted(get_feature(split, "city")[0]["categories"]) == sorted(frequent)
    assert split.transform(split.x).sum(1).tolist() == [0] * 50 + [1] * 1200


@pytest.mark.parametrize(
    ("cells", "options", "expected_type"),
    [
        (["1", "2", "3+"] * 8, {}, "categorical"),
        (["1.2.1", "1.2.10"] * 12, {}, "categorical"),
        (["2010-11", "2011-12", "2012-13"] * 8, {}, "categorical"),
        (["2010-11", "2011-01"] * 12, {}, "date"),
        (["May", "June"] * 12, {}, "categorical"),
        ([10115, 80331] * 12, {"types": {"extra": "categorical"}}, "categorical"),
        (range(ROW_COUNT), {"types": {"extra": "numeric"}}, "numeric"),
        (range(0, 2 * ROW_COUNT, 2), {}, "numeric"),
        ([1.125, 2, 3.375] * 8, {}, "numeric"),
        (["Y", "n", ""] * 8, {}, "boolean"),
    ],
)
def test_a_columns_type_is_inferred_or_declared(cells, options, expected_type):
    split, _ = read_table(format_csv(extra=cells), **options)
    assert get_feature(split, "extra")[0]["type"] == expected_type


def test_signs_and_full_width_digits_are_parsed():
    cells = ["(1,200.50)", "−3", "7-", "１２.５", "+4e-1", "12,34,567", "1'000", "0"] * 3  # noqa: RUF001
    _, values = get_feature(read_table(format_csv(extra=cells))[0], "extra")
    assert values[:8].tolist() == [-1200.5, -3, -7, 12.5, 0.4, 1234567, 1000, 0]


TIMESTAMPS = [datetime.datetime(2023, 11, 2) + datetime.timedelta(9.25 * row) for row in range(24)]


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%d",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%dT%H:%M:%S+00:00",
        "%d/%m/%Y",
        "%-m/%-d/%y %-I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d-%b-%y",
        "%A, %B %-d, %Y",
    ],
)
def test_dates_become_days_and_phases(date_format):
    cells = [timestamp.strftime(date_format) for timestamp in TIMESTAMPS]
    parsed = [datetime.datetime.strptime(cell, date_format.replace("%-", "%")) for cell in cells]
    days = [(value - datetime.datetime(1970, 1, 1)) / datetime.timedelta(1) for value in parsed]
    split, _ = read_table(format_csv(sold=cells))
    feature, values = get_feature(split, "sold")
    assert values.tolist() == days
    assert len(feature["periods"]) == (3 if "%M" in date_format else 2)
    weekdays = [
        value.weekday() - 3 + value.hour / 24 for value in parsed
    ]  # 1970 began on a Thursday
    week_sines = np.sin(2 * np.pi * np.array(weekdays) / 7)
    np.testing.assert_allclose(split.transform(split.x)[:, 6], week_sines, atol=1e-9)


def test_a_time_of_day_becomes_a_fraction_of_the_day():
    split, _ = read_table(format_csv(sold=["6:00", "12:00:00", "6:00 PM"] * 8))
    feature, values = get_feature(split, "sold")
    assert (values[:3].tolist(), feature["periods"]) == ([0.25, 0.5, 0.75], [1])


def test_native_dates_equal_their_text():
    frame = FRAME.assign(sold=[None, *TIMESTAMPS[1:]])
    expected = read_table(frame.to_csv(index=False))[1]
    assert read_table(frame.to_parquet())[1] == expected
    assert read_table(create_workbook({"data": frame}))[1] == expected


def test_a_merged_cell_gives_its_value_to_each_of_its_rows(clean_sha256):
    workbook = openpyxl.load_workbook(io.BytesIO(create_workbook({"data": FRAME}, startrow=1)))
    workbook["data"]["A1"] = "Prices"
    for area in ("A1:E1", "D3:D4", "D5:D6"):
        workbook["data"].merge_cells(area)
    workbook.save(buffer := io.BytesIO())
    assert read_table(buffer.getvalue())[1] == clean_sha256


def test_ambiguous_and_invalid_dates_are_refused():
    content = format_csv(sold=["01/02/2024", "03/04/2024"] * 12)
    with pytest.raises(DennError, match=r"row 2: '01/02/2024' may start .* set `day_first`"):
        read_table(content)
    _, days = get_feature(read_table(content, day_first=True)[0], "sold")
    assert np.datetime64(int(days[0]), "D") == np.datetime64("2024-02-01")
    for cell in ("02/13/2024", "31/02/2024", "soon"):
        with pytest.raises(DennError, match=f"row 4: '{cell}' is not a"):
            read_table(format_csv(sold=["13/01/2024", "14/01/2024", cell] * 8))


def test_a_table_saved_after_planning_is_refused():
    Path("table.csv").write_text(CLEAN)
    plan = create_plan({"own_data": {"mine": {"table": "table.csv", "label": "kind"}}})
    source = plan.datasets.sources[plan.datasets.get_dataset("mine").id]
    Path("table.csv").write_text(replace_cell("mass", 3, "1"))
    with pytest.raises(DennError, match=r"table\.csv was modified after the build was planned"):
        prepare.fetch_source(source, create_file_resolver(plan.params))
    assert not source.directory.exists()


def test_the_dataset_id_depends_on_content_and_settings_but_not_on_the_path():
    def get_id(path, content, **options):
        Path(path).write_text(content)
        plan = create_plan({"own_data": {"mine": {"table": path, **options}}})
        return plan.datasets.get_dataset("mine").id

    original = get_id("a.csv", CLEAN)
    assert get_id("b.csv", CLEAN) == original
    assert get_id("a.csv", CLEAN, missing=[800]) != original
    assert get_id("a.csv", replace_cell("mass", 3, "1")) != original
