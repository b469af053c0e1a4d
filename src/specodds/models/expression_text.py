"""From the text of a model expression to a syntax tree. Nothing in it is ever run."""

import ast
import re

from specodds.exceptions import InputError
from specodds.quiet import without_warnings

MAX_LENGTH = 20_000
MAX_DEPTH = 40
ANGSTROM = "angstrom"
"""`12.1A` becomes a call of this name."""
_SHOWN = 45  # characters on each side of a fault

_XSPEC_HABITS = re.compile(
    r"""(?P<quoted>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
    r"|\s*\{(?P<file>[^{}]*)\}(?P<settings>\s*\((?=\s*\w+\s*=))?"
    r"|(?P<adjacent>\)(?=\s*[A-Za-z]))"
    r"|(?<![\w.])(?P<length>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?) ?(?P<milli>m)?[A\u00c5\u212b](?!\w)"
    r"|\s+"
)


def _in_python_syntax(match: re.Match[str]) -> str:
    if match["file"] is not None:
        file = match["file"].strip().strip("\"'")
        return f"({file!r}{', ' if match['settings'] else ')'}"
    if match["length"]:
        return f"{ANGSTROM}({float(match['length']) / (1000 if match['milli'] else 1)!r})"
    return match["quoted"] or (")*" if match["adjacent"] else " ")


class Source:
    """An expression's text, with XSPEC's `atable{file}` and `(a + b)c` rewritten, and its tree."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(
                f"The model has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Shorten it."
            )
        self.text = _XSPEC_HABITS.sub(_in_python_syntax, " ".join(text.split("\n")).strip())
        if not self.text:
            raise InputError("The model is empty. Give one such as tbabs*powerlaw.")
        self.tree = self._parse()

    def fault(self, node: ast.AST, message: str) -> InputError:
        """An error that points at `node`."""
        return self._fault_at(self._column(getattr(node, "col_offset", 0)), message)

    def is_bracketed(self, node: ast.expr) -> bool:
        before, after = self._column(node.col_offset), self._column(node.end_col_offset or 0)
        return self.text[:before].rstrip().endswith("(") and self.text[after:].lstrip().startswith(")")

    def _column(self, offset: int) -> int:
        return len(self.text.encode()[:offset].decode())

    def _fault_at(self, column: int, message: str) -> InputError:
        start, end = max(column - _SHOWN, 0), column + _SHOWN
        before = "…" * (start > 0) + self.text[start:column]
        after = self.text[column:end] + "…" * (end < len(self.text))
        return InputError(f"{message}\n    {before}{after}\n    {' ' * len(before)}^")

    def _parse(self) -> ast.expr:
        too_deep = InputError(
            f"The model is nested more than {MAX_DEPTH} deep, which is the limit. Simplify it."
        )
        try:
            with without_warnings():  # about backslashes in file names
                tree = ast.parse(self.text, mode="eval").body
        except SyntaxError as error:
            if "too many nested" in error.msg:
                raise too_deep from None
            cause = re.split(r"[.;] ", error.msg)[0]
            raise self._fault_at(
                error.offset - 1 if error.offset else len(self.text),
                f"The model cannot be read: {cause}. Write it like tbabs(nH=0.1)*(powerlaw + gaussian).",
            ) from None
        except (RecursionError, MemoryError):
            raise too_deep from None
        except ValueError:
            raise InputError("The model holds a character that is not text. Type it again.") from None
        if _depth(tree) > MAX_DEPTH:
            raise too_deep
        # Python would take the rest for a comment, and the model would silently lack it.
        comment = self.text.find("#", self._column(tree.end_col_offset or 0))
        if comment >= 0:
            raise self._fault_at(comment, "A model cannot hold #. Remove it.")
        return tree


def chain(node: ast.expr) -> tuple[ast.expr, list[ast.BinOp]]:
    """The first operand of `a + b - c …`, then the operations from left to right."""
    operations = []
    while isinstance(node, ast.BinOp):
        operations.append(node)
        node = node.left
    return node, operations[::-1]


def _depth(tree: ast.AST) -> int:
    """How deep a reader recurses, if it follows each `chain` in a loop."""
    deepest, pending = 0, [(tree, 1)]
    while pending:
        node, depth = pending.pop()
        deepest = max(deepest, depth)
        for child in ast.iter_child_nodes(node):
            chained = isinstance(node, ast.BinOp) and child is node.left
            pending.append((child, depth + (not chained)))
    return deepest
