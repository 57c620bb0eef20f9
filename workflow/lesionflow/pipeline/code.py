"""Hashes what a function does: its own code, and each definition that it can reach.

Comments, layout, docstrings and messages are left out, so that rewording reruns nothing.
"""

import ast
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lesionflow.files import digest

PACKAGE = Path(__file__).parents[1]
TEMPLATES = PACKAGE / "report" / "templates"
TEMPLATE = re.compile(r"""["']([\w.]+\.jinja)["']""")
SPEAKERS = ("print", "sys.exit")
# A run's own entry is among its settings, and the others do not concern it.
CATALOG = ("lesionflow.catalog", "MODELS")
ON_IMPORT = "<module>"
Place = tuple[str, str]  # a module, and a name in it


class _Silence(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        if isinstance(node.exc, ast.Call) and ast.unparse(node.exc.func).endswith("Error"):
            node.exc.args = []
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if (name := ast.unparse(node.func)) in SPEAKERS:
            node.args = []
        elif name == "refuse":
            node.args = node.args[1:2]
        return self.generic_visit(node)


@dataclass(frozen=True)
class _Module:
    definitions: dict[str, list[ast.stmt]]
    imports: dict[str, Place]


def _defined(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
    return [node.id for node in names if isinstance(node.ctx, ast.Store)] or [ON_IMPORT]


@cache
def _module(name: str) -> _Module:
    tree = ast.parse((PACKAGE.parent / f"{name.replace('.', '/')}.py").read_bytes())
    module = _Module({}, {})
    for statement in tree.body:
        if isinstance(statement, ast.ImportFrom | ast.Import):
            module.imports.update(_imported(statement))
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            for defined in _defined(statement):
                module.definitions.setdefault(defined, []).append(statement)
    return module


def _imported(node: ast.AST) -> dict[str, Place]:
    if not isinstance(node, ast.ImportFrom | ast.Import):
        return {}
    source = getattr(node, "module", "")
    return {a.asname or a.name.partition(".")[0]: (source, a.name) for a in node.names}


@cache
def _read(place: Place) -> tuple[str, list[Place]]:
    """A definition's code, and the definitions that it names."""
    source, name = place
    if place == CATALOG or not source.startswith("lesionflow."):
        return f"{source} {name}", []
    module = _module(source)
    if name in module.imports:
        return "", [module.imports[name]]
    statements = [_Silence().visit(statement) for statement in module.definitions.get(name, [])]
    nodes = [node for statement in statements for node in ast.walk(statement)]
    used = {node.id for node in nodes if isinstance(node, ast.Name)} | {ON_IMPORT}
    own = [(source, word) for word in used if word in module.definitions or word in module.imports]
    late = [imported for node in nodes for imported in _imported(node).values()]
    return "\n".join(map(ast.unparse, statements)), own + late


@cache
def behaviour(function: str) -> str:
    """`function` is `module:name`."""
    module, _, name = function.partition(":")
    pending, found = [(module, name)], {}
    while pending:
        if (place := pending.pop()) not in found:
            found[place], named = _read(place)
            pending += named
    texts = sorted(set(found.values()) - {""})
    for text in texts:
        templates = [(TEMPLATES / file).read_text("utf-8") for file in TEMPLATE.findall(text)]
        texts += [template for template in templates if template not in texts]
    return digest(texts)
