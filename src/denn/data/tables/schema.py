"""Decides which columns of a table are features, infers their types and parses them."""

import re
from dataclasses import dataclass

import numpy as np

from denn.core.errors import DennError
from denn.data.tables import categories, dates, numeric, values
from denn.data.tables.columns import Column, normalize_name
from denn.data.tables.options import TableOptions
from denn.data.tables.values import Feature

# The names that pandas, R and pyarrow give to a stored row index.
INDEX_NAME = re.compile(r"unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__")
# A column of distinct integers with such a name identifies the rows.
IDENTIFIER_NAME = re.compile(
    r"(?i:index|idx|level_0|row|row.?n(o|um|umber)|n[or]\.?|#|(.*[\W_])?id)|.*[a-z]I[dD]"
)
MAX_ROW_NUMBER_SPAN = 1.1  # times the row count, which allows for deleted rows
MAX_MIXED_CATEGORIES = 20  # for a column such as "1", "2", "3+"
MIN_FREE_TEXT_VALUES = 11


@dataclass(frozen=True)
class ParsedTable:
    """`x` has a float64 column for each feature: NaN if missing, and an index if categorical."""

    x: np.ndarray
    y: np.ndarray
    features: list[Feature]
    label: str
    class_names: list[str]
    excluded: dict[str, str]  # the reason, by column name


def parse_columns(columns: list[Column], options: TableOptions) -> ParsedTable:
    """Return the features and labels in `columns`."""
    source = columns[0].source
    if columns[0].text.empty:
        raise DennError(f"{source} has a header, but no data rows")
    types = {normalize_name(name): type_name for name, type_name in options.types.items()}
    selected, excluded = _select_columns(columns, options)
    label = selected.pop(normalize_name(options.label))
    y, class_names = categories.parse_labels(
        label,
        options.missing_category_markers,
        allow_similar_names=normalize_name(options.label) in types,
    )

    inferred: list[tuple[Column, Feature]] = []
    for key, column in selected.items():
        result = _infer_feature(column, types.get(key), options)
        if isinstance(result, str):
            excluded[column.name] = result
        else:
            inferred.append((column, {"name": column.name, **result}))
    _resolve_ambiguous_formats(inferred, options)

    features, arrays = [], []
    for column, feature in inferred:
        is_declared = normalize_name(column.name) in types
        if feature["type"] == "categorical":
            array, feature["categories"] = _parse_categories(column, options, is_declared)
        else:
            array = values.parse_values(feature, column, options.missing_markers)
        if feature["type"] == "numeric" and not is_declared and _is_row_number(column.name, array):
            excluded[column.name] = "it only numbers the rows"
        else:
            features.append(feature | {"missing_count": int(np.isnan(array).sum())})
            arrays.append(array)
    if not features:
        reasons = "".join(f"; {name!r}: {reason}" for name, reason in excluded.items())
        raise DennError(f"{source} has no feature column beside {label.name!r}{reasons}")
    return ParsedTable(np.stack(arrays, axis=1), y, features, label.name, class_names, excluded)


def _select_columns(
    columns: list[Column], options: TableOptions
) -> tuple[dict[str, Column], dict[str, str]]:
    """Return the label and candidate features by normalised name, and the reasons for the rest."""
    source, keys = columns[0].source, [normalize_name(column.name) for column in columns]
    known_keys = {"", *keys}
    for setting, names in (("ignore", options.ignore), ("types", options.types)):
        for name in names:
            if normalize_name(name) not in known_keys:
                raise DennError(f"{source} has no column {name!r}, which `{setting}` names")
    label_key = normalize_name(options.label)

    selected: dict[str, Column] = {}
    excluded: dict[str, str] = {}
    for number, (key, column) in enumerate(zip(keys, columns, strict=True), 1):
        name = column.name or f"column {number}"
        if not key and (column.text == "").all():
            continue
        if key in options.ignored_keys:
            excluded[name] = "`ignore` lists it"
        elif (not key and not any(keys[:number])) or (
            INDEX_NAME.fullmatch(key) and key != label_key
        ):
            excluded[name] = "it is a row index"
        elif not key:
            row = (column.text != "").idxmax()
            raise DennError(
                f"{source}, row {row} has a value in column {number}, which has no name; correct "
                'the row, name the column, or set `ignore: [""]`'
            )
        elif key in selected:
            raise DennError(f"{source} has two columns named {column.name!r}")
        else:
            selected[key] = column
    return selected, excluded


def _infer_feature(
    column: Column, declared_type: str | None, options: TableOptions
) -> Feature | str:
    """Return the type and format of `column`, or the reason to exclude it."""
    if declared_type in ("categorical", "boolean", "date"):
        return {"type": declared_type}
    present = column.select_rows(column.find_present(options.missing_markers))
    if present.text.empty:
        return "it has no values"
    cells = numeric.split_units(present)
    unit = cells.get_common_unit()
    is_valid_number = cells.units == unit
    if declared_type == "numeric" or is_valid_number.all():
        return {"type": "numeric", "unit": unit, "decimal": numeric.list_decimal_marks(cells)}
    if not np.isnan(categories.parse_booleans(present)).any():
        return {"type": "boolean"}

    is_first = ~present.text.duplicated().to_numpy()
    distinct_count, cell_count = is_first.sum(), len(is_first)
    if dates.is_date_column(present.text[is_first]):
        return {"type": "date"}
    # Mostly numbers: a few bad cells must not silently turn a measurement into categories.
    word_count = sum(unit is None for unit in cells.units[is_first])
    has_many_words = word_count >= max(MIN_FREE_TEXT_VALUES, distinct_count / 10)
    has_few_levels = (
        distinct_count <= min(MAX_MIXED_CATEGORIES, cell_count / 2)
        and present.text[~is_valid_number].value_counts().min() > 1
    )
    if 2 * word_count < distinct_count and not has_many_words and not has_few_levels:
        present.check_cells(
            is_valid_number,
            f"{values.describe_invalid_number(unit)}; correct it, list it under `missing`, set the "
            "column to `categorical` in `types`, or list the column under `ignore`",
        )
    if distinct_count >= MIN_FREE_TEXT_VALUES and 2 * distinct_count > cell_count:
        return f"it is free text or an identifier, with {distinct_count:,} distinct values"
    return {"type": "categorical"}


def _resolve_ambiguous_formats(
    inferred: list[tuple[Column, Feature]], options: TableOptions
) -> None:
    """Set each `decimal` and `day_first` from `options`, the column or the other columns."""

    def select_present(column: Column) -> Column:
        return column.select_rows(column.find_present(options.missing_markers))

    numbers = [(column, feature) for column, feature in inferred if feature["type"] == "numeric"]
    table_marks = {feature["decimal"][0] for _, feature in numbers if len(feature["decimal"]) == 1}
    for column, feature in numbers:
        valid_marks = [options.decimal] if options.decimal else feature["decimal"]
        if len(valid_marks) == 1:
            feature["decimal"] = valid_marks[0]
        else:
            cells = numeric.split_units(select_present(column))
            feature["decimal"] = numeric.choose_decimal_mark(cells, valid_marks, table_marks)

    orders = [
        (feature, dates.infer_day_first(select_present(column)))
        for column, feature in inferred
        if feature["type"] == "date"
    ]
    table_orders = {order for _, order in orders if order is not None}
    table_order = table_orders.pop() if len(table_orders) == 1 else None
    for feature, order in orders:
        choices = (options.day_first, order, table_order)
        feature["day_first"] = next((choice for choice in choices if choice is not None), None)


def _parse_categories(
    column: Column, options: TableOptions, allow_similar_names: bool
) -> tuple[np.ndarray, list[str]]:
    is_present = column.find_present(options.missing_category_markers)
    present = column.select_rows(is_present)
    codes, names = categories.factorize_names(present)
    if not allow_similar_names:
        categories.check_spelling(present, codes, names)
    array = np.full(len(is_present), np.nan)
    array[is_present] = codes
    return array, names


def _is_row_number(name: str, array: np.ndarray) -> bool:
    """Return whether `array` holds distinct integers that are consecutive or named as an ID."""
    if not (array == np.round(array)).all():
        return False
    is_dense = np.ptp(array) + 1 <= MAX_ROW_NUMBER_SPAN * len(array)
    is_candidate = is_dense or IDENTIFIER_NAME.fullmatch(name) is not None
    return is_candidate and len(np.unique(array)) == len(array)
