import re

import pytest
from helpers import ROOT

from denn.core.errors import DennError
from denn.plan import params
from denn.plan.schema import Params

SHIPPED_TEXT = (ROOT / "params.yaml").read_text(encoding="utf-8")
SOURCE_TAGS = {"P": "paper", "C": "authors' code", "A": "our assumption"}


def load_text(tmp_path, text):
    (tmp_path / "params.yaml").write_bytes(text.encode())
    return params.load_params(tmp_path / "params.yaml")


def parse_source_comments(text):
    """Return the source that each line's comment names, by dotted key."""
    sources, section = {}, None
    for indent, key, rest in re.findall(r"^( {2})?(\w+):(.*)$", text, re.M):
        if not indent:
            section = key
        if tag := re.search(r"# \[([PCA])\]", rest):
            sources[f"{section}.{key}" if indent else key] = SOURCE_TAGS[tag[1]]
    return sources


def test_shipped_file_equals_the_protocol():
    scales = params.load_params(ROOT / "params.yaml")
    assert scales[None].model_copy(update={"scales": {}}) == Params()
    assert not any(
        setting.is_overridden for setting in params.list_protocol_settings(scales["one_seed"])
    )
    assert scales["quick"].images.epochs == 2 and scales["quick"].images.width == 512


def test_shipped_file_and_schema_give_each_setting_the_same_source():
    expected = {setting.key: setting.source for setting in params.list_protocol_settings(Params())}
    # Seeds have a source, but changing them is no protocol deviation.
    expected |= {"seeds": "our assumption", "fairness.seeds": "our assumption"}
    assert parse_source_comments(SHIPPED_TEXT) == expected


def test_byte_order_mark_and_crlf_are_ignored(tmp_path):
    scales = load_text(tmp_path, "\ufeff" + SHIPPED_TEXT.replace("\n", "\r\n"))
    assert scales == params.load_params(ROOT / "params.yaml")
    assert load_text(tmp_path, "images: {lr: 1e-3}")[None].images.lr == 0.001


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("images: {epocs: 3}", r"images.epocs: unknown key \(did you mean epochs\?\)"),
        ("images: {epochs: many}", "images.epochs: .*integer, but is 'many'"),
        ("images: {lr: -1}", "images.lr: .*greater than 0"),
        ("seeds: [1, 1]", "seeds: must list at least one value, and none twice"),
        ("branches: [1024]", "at most images.width"),
        ("{branches: [1024], own_data: {a: {}}}", "at most images.width"),
        ("uci: {tasks: [irs]}", "did you mean iris"),
        ("scales: {mine: {images: {lr: 0}}}", "scales.mine.images.lr"),
        ("scales: {runs: {}}", "scales.runs: the name must not be"),
        ("scales: {mine: {compute: {}}}", "belongs at the top level"),
        ("own_data: {'a; rm': {table: x}}", "should match pattern"),
        ("experiments: [deep]", "experiments: must be a mapping"),
        ("seeds: [0]\nseeds: [1]", "line 2: found duplicate key"),
        ("- 1", "must be a mapping"),
    ],
)
def test_invalid_setting_raises_with_its_key(tmp_path, text, message):
    with pytest.raises(DennError, match=message):
        load_text(tmp_path, text)


@pytest.mark.parametrize(
    ("name", "entry", "message"),
    [
        ("a", "{label: x}", "params.yaml: own_data.a: must have either"),
        ("a", "{tabel: x}", r"own_data.a.tabel: unknown key \(did you mean table\?\)"),
        ("a", "", "own_data.a: must be a mapping"),
        ("uci", "{table: x}", "own_data.uci: the name must not be"),
        ("mnist", "{table: x}", "own_data.mnist: the name must not be"),
    ],
)
def test_invalid_entry_raises_only_when_checked(tmp_path, name, entry, message):
    text = f"own_data:\n  {name}: {entry}\n  valid: {{table: x}}\nscales: {{mine: {{}}}}"
    for settings in load_text(tmp_path, text).values():
        assert list(settings.own_data) == ["valid"]
        settings.check_entry("own_data", "valid")
        with pytest.raises(DennError, match=message):
            settings.check_entry("own_data", name)


def test_invalid_entry_of_a_scale_names_the_scale(tmp_path):
    scales = load_text(tmp_path, "scales: {mine: {own_data: {a: {}}}}")
    assert scales[None].list_entry_names("own_data") == []
    with pytest.raises(DennError, match=r"scales\.mine\.own_data\.a: "):
        scales["mine"].check_entry("own_data", "a")
