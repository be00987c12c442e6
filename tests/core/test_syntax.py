import pytest

from denn.core.syntax import normalize_module

EQUIVALENT_SOURCES = {
    "comment": ("x = 1", "x = 1  # one"),
    "formatting": ("f('a', 1000)", 'f(\n    "a",\n    1_000,\n)'),
    "docstring": ("def f():\n pass", 'def f():\n """Do nothing."""'),
    "import order": ("import a\nimport b\na(b)", "import b\nimport a\na(b)"),
    "annotation": ("def f(x): return x", "from a import T\ndef f[U](x: T) -> U: return x"),
    "variable annotation": ("x = []", "x: list[int] = []"),
    "field annotation": ("class A:\n x: int = 1", "class A:\n x: float = 1"),
    "type-only import": ("", "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n import a"),
    "error message": ("raise E('bad')", "raise E(f'{x!r} is bad: ' + ', '.join(y)) from None"),
    "assertion message": ("assert x", "assert x, 'x is zero'"),
    "log call": ("f()", "from a import log\nlog.info('%d rows of %s', len(x), y.name)\nf()"),
    "progress message": ("progress.update(f'a {g()}')", "progress.update(f'{g()} b')"),
    "split f-string": ("x = f'a{b}cd'", "x = f'a{b}c' 'd' f''"),
}
DIFFERENT_SOURCES = {
    "number": ("x = 0", "x = 1"),
    "number type": ("x = 0", "x = 0.0"),
    "constant or name": ("x = 'y'", "x = y"),
    "string": ("f('relu')", "f('selu')"),
    "f-string": ("f(f'{x}_a')", "f(f'{x}_b')"),
    "operator": ("x = a + b", "x = a - b"),
    "slice": ("x[1:]", "x[:1]"),
    "keyword default": ("def f(*, a=1, b): g()", "def f(*, a, b=1): g()"),
    "indentation": ("if a:\n f()\n g()", "if a:\n f()\ng()"),
    "branch": ("if a:\n pass\nelse:\n f()", "if a:\n f()"),
    "exception type": ("raise A('x')", "raise B('x')"),
    "import target": ("from a import f\nf()", "from b import f\nf()"),
    "re-export": ("from a import f as g", "from a import h as g"),
    "conditional import": (
        "if x:\n import a as m\nelse:\n import b as m",
        "if x:\n import b as m\nelse:\n import a as m",
    ),
    "call in a log call": ("progress.update(step(1))", "progress.update(step(2))"),
    "call in a log message": ("log.info(f'{len(step(1))}')", "log.info(f'{len(step(2))}')"),
    "dictionary update": ("options.update('a')", "options.update('b')"),
    "field order": ("class A:\n x: int\n y: int", "class A:\n y: int\n x: int"),
    "field or attribute": ("class A:\n x: int = 1", "class A:\n x = 1"),
    "class variable": ("class A:\n x: int = 1", "class A:\n x: ClassVar[int] = 1"),
    "dispatch type": ("@f.register\ndef g(x: A): h()", "@f.register\ndef g(x: B): h()"),
}


@pytest.mark.parametrize("sources", EQUIVALENT_SOURCES.values(), ids=list(EQUIVALENT_SOURCES))
def test_edit_without_effect_on_results_is_ignored(sources):
    before, after = map(normalize_module, sources)
    assert before.tree == after.tree


@pytest.mark.parametrize("sources", DIFFERENT_SOURCES.values(), ids=list(DIFFERENT_SOURCES))
def test_edit_that_can_affect_results_is_detected(sources):
    before, after = map(normalize_module, sources)
    assert before.tree != after.tree


def test_imports_include_those_in_functions_but_not_type_only_ones():
    source = "import a.b\nif TYPE_CHECKING:\n import c\ndef f():\n from ..d import e"
    assert normalize_module(source).imports == {"a.b", "..d.e"}
