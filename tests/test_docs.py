"""The docs' examples run, their commands are valid, and their links resolve."""

import collections
import functools
import importlib.util
import itertools
import re
import shlex
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from helpers import ROOT
from markdown_it import MarkdownIt
from packaging.requirements import Requirement
from ruamel.yaml import YAML

from denn.audit import reference
from denn.cli import main
from denn.core.errors import DennError
from denn.plan.params import load_params, merge_settings
from denn.plan.plan import load_plans, resolve_target

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "datasets/README.md"]
# Programs whose arguments name nothing of this project.
EXTERNAL_PROGRAMS = {"cd", "export", "git", "mkdir", "source", "sudo"}
# The pages whose Python examples need a built project, and the tests that run them.
DELEGATED_PAGES = {"experiments.md": "tests/cli/test_install.py"}


@functools.cache
def parse_page(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def list_blocks(language):
    """Return each fenced block in `language` as (page, index of its token, text)."""
    return [
        (page, index, token.content)
        for page in PAGES
        for index, token in enumerate(parse_page(page))
        if token.type == "fence" and token.info == language
    ]


def parametrize_blocks(language):
    blocks = list_blocks(language)
    ids = [f"{page.name}:{parse_page(page)[index].map[0] + 1}" for page, index, _ in blocks]
    return pytest.mark.parametrize(("page", "index", "text"), blocks, ids=ids)


def read_yaml(source):
    return YAML(typ="safe").load(source)


@pytest.mark.slow
@parametrize_blocks("python")
def test_python_example_runs_and_passes_its_assertions(page, index, text, project_directory):
    code = compile(text, page.name, "exec")
    if page.name in DELEGATED_PAGES:
        assert page.name in (ROOT / DELEGATED_PAGES[page.name]).read_text()
    else:
        assert "assert " in text
        exec(code, {})


@parametrize_blocks("yaml")
def test_settings_example_is_valid(page, index, text, project_directory):
    # An example may refer to entries that earlier examples on its page define.
    values = {}
    for other_page, other_index, other_text in list_blocks("yaml"):
        if other_page == page and other_index <= index:
            values = merge_settings(values, read_yaml(other_text))
    YAML(typ="safe").dump(values, Path("params.yaml"))
    params = load_params()[None]
    for section in ("own_data", "experiments"):
        for name in params.list_entry_names(section):
            params.check_entry(section, name)


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    """The plans of params.yaml, with the docs' data sets, experiments and scales added."""
    values = read_yaml(ROOT / "params.yaml")
    for _, _, text in list_blocks("yaml"):
        example = read_yaml(text)
        sections = example.keys() & {"own_data", "experiments", "scales"}
        values = merge_settings(values, {section: example[section] for section in sections})
    path = tmp_path_factory.mktemp("docs") / "params.yaml"
    YAML(typ="safe").dump(values, path)
    return load_plans(path)


def check_target(target, plans):
    plan, output = resolve_target(plans, target)
    assert Path(target) in (*plan.list_files(output), plan.directory)


def check_denn(arguments, plans):
    args = main.build_parser(arguments[0]).parse_args(arguments)
    if args.command == "plan":
        check_target(args.target, plans)
    elif args.command == "audit":
        for name in args.claim or ():
            reference.find_claim_targets(name)
        for name in args.run or ():
            reference.find_run(reference.load_reference_runs(), name)


def check_make(arguments, plans):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    assert {word for word in arguments if "=" not in word} <= set(targets)


def check_profile(name):
    assert (ROOT / name / "config.yaml").exists()


def check_snakemake(arguments, plans):
    from snakemake.cli import get_argument_parser

    args = get_argument_parser().parse_args(arguments)
    for profile in [args.profile] if isinstance(args.profile, str) else args.profile or ():
        check_profile(profile)
    for name, value in (setting.split("=", 1) for setting in args.config or ()):
        assert name == "folder"
        check_target(value, plans)
    rules = "".join(path.read_text() for path in [ROOT / "Snakefile", *ROOT.glob("workflow/*/*")])
    for target in args.targets or ():
        if f"rule {target}:" not in rules:
            check_target(target, plans)


def check_dvc(arguments, plans):
    from dvc.cli import parse_args

    args = parse_args(arguments)
    if arguments[0] == "repro":
        assert set(args.targets) <= set(read_yaml(ROOT / "dvc.yaml")["stages"])
    for setting in getattr(args, "set_param", ()):
        values = read_yaml(ROOT / "params.yaml")
        for key in setting.partition("=")[0].split("."):
            assert key in values
            values = values[key]


def check_python(arguments, plans):
    match arguments:
        case ["-m", module, *rest] if module in COMMAND_CHECKS:
            COMMAND_CHECKS[module](rest, plans)
        case ["-m", module, *_]:
            assert importlib.util.find_spec(module)
        case ["-c", source, *_]:
            compile(source, "-c", "exec")
        case [script, *_]:
            source = (ROOT / script).read_text()
            for module, names in re.findall(r"^from (denn\S*) import ([\w, ]+)$", source, re.M):
                exec(f"from {module} import {names}", {})


def check_pip(arguments, plans):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert arguments[0] == "install"
    for option, word in itertools.pairwise(arguments):
        if option in ("-c", "-r"):
            assert (ROOT / word).exists()
        elif not word.startswith("-") and not option.endswith("-url"):
            requirement = Requirement(re.sub(r"^[./][^[]*", project["name"], word))
            if requirement.name == project["name"]:
                assert requirement.extras <= set(project["optional-dependencies"])
            else:
                assert f"\n{requirement.name}==" in (ROOT / "envs/lock.txt").read_text()


def check_pytest(arguments, plans):
    assert all((ROOT / word).exists() for word in arguments if word.startswith("tests"))


COMMAND_CHECKS = {
    "denn": check_denn,
    "dvc": check_dvc,
    "make": check_make,
    "pip": check_pip,
    "pytest": check_pytest,
    "python": check_python,
    "python3": check_python,
    "snakemake": check_snakemake,
}


def check_script(text, plans):
    for line in re.split(r"\n| && ", text.replace("\\\n", " ")):
        words = shlex.split(line, comments=True)
        while words and re.match(r"[A-Z_]+=", words[0]):
            name, _, value = words.pop(0).partition("=")
            if name == "SNAKEMAKE_PROFILE":
                check_profile(value)
        if words and (program := Path(words[0]).name) not in EXTERNAL_PROGRAMS:
            assert program in COMMAND_CHECKS, f"add {program} to this file's checks"
            COMMAND_CHECKS[program](words[1:], plans)


@pytest.mark.slow
@parametrize_blocks("sh")
def test_commands_are_valid(page, index, text, plans, monkeypatch):
    """The workflow's tests run these commands at a small scale."""
    monkeypatch.chdir(ROOT)
    check_script(text, plans)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "denn audit --claim denn-wins",
        "dvc exp run -S images.rate=1",
        "dvc repro draw",
        "make everything",
        "pip install 'denn[everything] @ git+file:///denn'",
        "python scripts/missing.py",
        "snakemake results/figA7.svg",
        "snakemake --profile pbs",
        "snakemak",
    ],
)
def test_invalid_command_is_rejected(command, plans):
    with pytest.raises((AssertionError, DennError, FileNotFoundError)):
        check_script(command, plans)


def list_anchors(page):
    """Return the anchors that GitHub gives the headings of `page`."""
    tokens, counts, anchors = parse_page(page), collections.Counter(), set()
    for token, inline in itertools.pairwise(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in inline.children)
            slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            anchors.add(f"{slug}-{counts[slug]}" if counts[slug] else slug)
            counts[slug] += 1
    return anchors


def list_broken_links(page):
    broken = []
    for child in (child for token in parse_page(page) for child in token.children or ()):
        link = child.attrs.get("href") or child.attrs.get("src")
        if not link or (url := urlsplit(link)).scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (url.fragment and not has_anchor(target, unquote(url.fragment))):
            broken.append(link)
    return broken


def has_anchor(path, anchor):
    if path.suffix == ".md":
        return anchor in list_anchors(path)
    return f'id="{anchor}"' in path.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    assert list_broken_links(page) == []


def test_broken_links_and_anchors_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Use `a.b`, twice\n[a](#use-ab-twice) [b](page.md#use) ![c](missing.png)")
    assert list_broken_links(page) == ["page.md#use", "missing.png"]
