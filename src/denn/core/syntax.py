"""Reduces a module's source to the syntax that can affect what it computes.

Comments, docstrings, formatting, import order, annotations and the text of error and log messages
are removed. The result is the same on every supported Python version, unlike `ast.dump`.
"""

import ast
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

LOG_CALLS = frozenset(
    ["progress.update", "warnings.warn"]
    + [f"log.{level}" for level in ("debug", "info", "warning", "error", "exception")]
)
# Any other call in the arguments of a log call is kept, since it may have side effects.
PURE_FUNCTIONS = frozenset(["len", "list", "max", "min", "repr", "round", "sorted", "str", "sum"])
# Dataclasses and Triton act on annotations that contain these names.
RUNTIME_ANNOTATIONS = frozenset(["ClassVar", "InitVar", "KW_ONLY", "constexpr"])
IGNORED_FIELDS = frozenset(["ctx", "kind", "returns", "type_comment", "type_params"])


@dataclass(frozen=True)
class NormalizedModule:
    """The syntax tree of a module as JSON values, and what the module refers to."""

    tree: list[Any]
    imports: frozenset[str]  # dotted names, with leading dots if relative; `a.b` may be no module
    strings: frozenset[str]


def normalize_module(source: str, filename: str = "<unknown>") -> NormalizedModule:
    """Parse and normalize `source`. Imports inside functions count, and type-only ones do not."""
    normalizer = _Normalizer()
    body = normalizer.convert(ast.parse(source, filename).body)
    # An import that the module never uses is a re-export or has side effects, so it is kept.
    unused_names = normalizer.removed_names - normalizer.used_names
    bindings = sorted({pair for pair in normalizer.bindings if pair[0] not in unused_names})
    return NormalizedModule(
        [bindings, body], frozenset(normalizer.imports), frozenset(normalizer.strings)
    )


def _get_dotted_name(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_get_dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


class _Normalizer:
    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.strings: set[str] = set()
        self.bindings: list[tuple[str, str]] = []  # of top-level imports: (local name, target)
        self.used_names: set[str] = set()
        self.removed_names: set[str] = set()

    def convert(self, node: Any) -> Any:
        """Return `node` as JSON values, or None for a statement that has no effect on results."""
        if isinstance(node, list):
            pairs = ((item, self.convert(item)) for item in node)
            return [value for item, value in pairs if value or not isinstance(item, ast.stmt)]
        if not isinstance(node, ast.AST):
            return node
        return getattr(self, f"_convert_{type(node).__name__}", self._convert_fields)(node)

    def _convert_fields(self, node: ast.AST) -> list[Any]:
        # Empty fields are omitted, because new Python versions add fields that default to empty.
        fields = {
            name: converted
            for name, value in ast.iter_fields(node)
            if value and name not in IGNORED_FIELDS and (converted := self.convert(value))
        }
        return [type(node).__name__, fields]

    def _remove(self, *nodes: ast.AST | None) -> None:
        for node in filter(None, nodes):
            self.removed_names.update(n.id for n in ast.walk(node) if isinstance(n, ast.Name))

    def _convert_annotation(self, node: ast.expr | None) -> list[str]:
        self._remove(node)
        names = {_get_dotted_name(n).rpartition(".")[2] for n in (ast.walk(node) if node else ())}
        return sorted(names & RUNTIME_ANNOTATIONS)

    def _list_side_effects(self, nodes: Iterable[ast.AST]) -> list[Any]:
        effects = []
        for node in nodes:
            if isinstance(node, ast.NamedExpr) or (
                isinstance(node, ast.Call) and _get_dotted_name(node.func) not in PURE_FUNCTIONS
            ):
                effects.append(self.convert(node))
            else:
                effects += self._list_side_effects(ast.iter_child_nodes(node))
        return effects

    # As in `ast.NodeVisitor`, the suffix of each method below is the node's class name.

    def _convert_Name(self, node: ast.Name) -> str:
        self.used_names.add(node.id)
        return node.id

    def _convert_Constant(self, node: ast.Constant) -> list[str]:
        if isinstance(node.value, str):
            self.strings.add(node.value)
        return ["Constant", ascii(node.value)]  # `repr` depends on the Unicode version

    def _convert_JoinedStr(self, node: ast.JoinedStr) -> list[Any]:
        # Python versions split the literal text of an f-string differently.
        parts: list[ast.expr] = []
        for node_type, group in itertools.groupby(node.values, type):
            if node_type is not ast.Constant:
                parts += group
            elif text := "".join(ast.literal_eval(part) for part in group):
                parts.append(ast.Constant(text))
        return ["JoinedStr", self.convert(parts)]

    def _convert_Expr(self, node: ast.Expr) -> Any:
        value = node.value
        if isinstance(value, ast.Constant):
            return None
        if isinstance(value, ast.Call) and _get_dotted_name(value.func) in LOG_CALLS:
            self._remove(value)
            return self._list_side_effects([*value.args, *value.keywords])
        return self.convert(value)

    def _convert_Pass(self, node: ast.Pass) -> None:
        return None

    def _convert_TypeAlias(self, node: ast.TypeAlias) -> None:
        self._remove(node.value)

    def _convert_Raise(self, node: ast.Raise) -> list[Any]:
        self._remove(node)
        exception = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
        return ["Raise", self.convert(exception)]

    def _convert_Assert(self, node: ast.Assert) -> list[Any]:
        self._remove(node.msg)
        return ["Assert", self.convert(node.test)]

    def _convert_If(self, node: ast.If) -> list[Any]:
        if _get_dotted_name(node.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING"):
            self._remove(node.test)
            return self.convert(node.orelse)
        return self._convert_fields(node)

    def _convert_arg(self, node: ast.arg) -> list[str]:
        return [node.arg, *self._convert_annotation(node.annotation)]

    def _convert_AnnAssign(self, node: ast.AnnAssign) -> list[Any] | None:
        self._remove(node.annotation)
        return self._convert_fields(ast.Assign([node.target], node.value)) if node.value else None

    def _convert_ClassDef(self, node: ast.ClassDef) -> list[Any]:
        # In a class, the presence of an annotation makes a dataclass field.
        fields = [
            [self.convert(item.target), self._convert_annotation(item.annotation)]
            for item in node.body
            if isinstance(item, ast.AnnAssign)
        ]
        return [*self._convert_fields(node), fields]

    def _convert_FunctionDef(self, node: ast.FunctionDef) -> list[Any]:
        self._remove(node.returns)
        converted = self._convert_fields(node)
        if any(_get_dotted_name(item).endswith(".register") for item in node.decorator_list):
            # `functools.singledispatch` dispatches on the annotation.
            converted.append(self.convert([argument.annotation for argument in node.args.args]))
        return converted

    def _convert_Import(self, node: ast.Import | ast.ImportFrom) -> list[Any] | None:
        prefix = ""
        if isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
        bindings = [
            (alias.asname or alias.name.partition(".")[0], prefix + alias.name)
            for alias in node.names
            if prefix != "__future__."
        ]
        self.imports.update(target for _, target in bindings)
        if node.col_offset:  # in a function or a branch, where its position matters
            return ["Import", sorted(bindings)]
        self.bindings += bindings
        return None

    _convert_ImportFrom = _convert_Import
