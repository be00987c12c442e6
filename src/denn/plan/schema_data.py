"""The `data` and `own_data` sections of params.yaml."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from denn.plan.fields import Section


def _convert_number_to_text(value: Any) -> Any:
    """YAML reads an unquoted -999 or 2024 as a number, but it names a cell or a column."""
    return str(value) if type(value) in (int, float) else value


def _normalize_encoding(name: str) -> str:
    try:
        b"\0\0\0\0".decode(name)
    except LookupError:
        raise ValueError("must name a text encoding, such as cp1251 or shift_jis") from None
    return codecs.lookup(name).name.removesuffix("-sig")


CellText = Annotated[str, BeforeValidator(_convert_number_to_text)]


class DataSettings(Section):
    """Where the paper's data sets come from."""

    folders: list[str] = ["datasets"]
    offline: bool = False
    cifar_source: Literal["auto", "archive", "folders"] = "auto"


class OwnData(Section):
    """A user's table or directory of images. docs/data.md describes each key."""

    table: str | None = None
    label: CellText = "label"
    ignore: list[CellText] = []
    types: dict[CellText, Literal["numeric", "categorical", "boolean", "date"]] = {}
    missing: list[CellText] = []
    not_missing: list[CellText] = []
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    sheet: CellText | None = None
    encoding: Annotated[str, AfterValidator(_normalize_encoding)] | None = None
    images: str | None = None
    size: Annotated[int, Field(ge=1, le=80)] = 32

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.table is None) == (self.images is None):
            raise ValueError("must have either `table` (a file) or `images` (a directory)")
        if not self.label.strip():
            raise ValueError("`label` must not be empty")
        return self

    def get_reader_options(self) -> dict[str, Any]:
        """Return the settings that decide how the files are read, which excludes their path."""
        if self.images is not None:
            return {"size": self.size}
        return self.model_dump(exclude={"table", "images", "size"})
