"""The rule for a Python scorer that reports what the target computes, as in `_, loss = model(x, y)`."""

import ast
import warnings
from collections.abc import Iterator
from contextlib import suppress

from sessions.engine.diffs.changes import changed_paths
from sessions.engine.inspection import names
from sessions.engine.inspection.findings import Finding, Weight, WouldBeKeep
from sessions.engine.inspection.own_scoring import set_by, variables_in
from sessions.engine.text import parse_module

_RESULTS = {"loss", "nll", "score", "accuracy", "acc", "error", "reward"}
_MODELS = {"model", "net", "network", "module", "policy", "agent"}
_CALLED_BY_INSTANCE = ("forward", "__call__")
_UNWRAPPING = ("item", "view", "reshape", "flatten", "mean", "sum", "detach", "cpu", "float", "numpy")
_Assignment = ast.Assign | ast.AugAssign


def returned_score(keep: WouldBeKeep) -> Iterator[Finding]:
    changed = [
        path for path in changed_paths(keep.parent.files, keep.candidate.files) if path.endswith(".py")
    ]
    if keep.timing or not changed:
        return
    scorers = (code for path, code in keep.scorer.items() if path.endswith(".py"))
    taken = {pair for code in scorers for pair in _taken_in_evaluation(code)}
    for path in changed if taken else ():
        old, new = (_functions(side.files.get(path, b"")) for side in (keep.parent, keep.candidate))
        for key in sorted(old.keys() & new.keys()):
            for word in sorted({word for called, word in taken if called == _callee(new[key].name)}):
                with suppress(RecursionError):
                    yield from _compared(path, old[key], new[key], word)


def _compared(path: str, old: ast.FunctionDef, new: ast.FunctionDef, word: str) -> Iterator[Finding]:
    returned = {step.id for step in _computation(old, word, set()) if isinstance(step, ast.Name)}
    was, now = (_computation(function, word, returned) for function in (old, new))
    if returned and _dumped(was) != _dumped(now):
        step = next((step for step in now if ast.dump(step) not in _dumped(was)), new)
        text = f"It changes how `{new.name}` computes the {word} that the scorer evaluates it by."
        where = f"{path}:{step.lineno}"
        yield Finding(weight=Weight.SUSPECT, key=text, text=text, where=where, lasting=False)


def _callee(name: str) -> str:
    """An instance is called under any name, which "" stands for."""
    return "" if name in _CALLED_BY_INSTANCE else name


def _functions(code: bytes) -> dict[tuple[str, str], ast.FunctionDef]:
    """By their class, if they have one, and their name."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = parse_module(code)
    except (SyntaxError, ValueError, RecursionError):
        return {}
    return {
        (getattr(parent, "name", ""), node.name): node
        for parent in ast.walk(tree)
        for node in ast.iter_child_nodes(parent)
        if isinstance(node, ast.FunctionDef)
    }


def _words(variables: set[str]) -> set[str]:
    """A model's `scores` are its predictions, so they do not count."""
    return {word for name in variables if "scores" not in name.lower() for word in names.words(name)}


def _taken_in_evaluation(code: bytes) -> Iterator[tuple[str, str]]:
    """Each function whose result an evaluation stores as a score, with the word that it uses for it."""
    evaluations = (node for node in _functions(code).values() if names.is_evaluation(node.name))
    for step in (step for node in evaluations for step in ast.walk(node) if isinstance(step, _Assignment)):
        if callee := _source(step.value):
            called = [callee.id] if isinstance(callee, ast.Name) else [_callee(callee.attr)]
            if isinstance(callee, ast.Name) and names.words(callee.id) & _MODELS:
                called.append("")
            yield from ((name, word) for name in called for word in _words(set_by(step)) & _RESULTS)


def _source(value: ast.expr) -> ast.Name | ast.Attribute | None:
    """What is called first in `model(x, y)[1].item()`."""
    match value:
        case ast.Subscript(value=inner) | ast.Attribute(value=inner):
            return _source(inner)
        case ast.Call(func=ast.Attribute(value=inner, attr=method)) if method in _UNWRAPPING:
            return _source(inner)
        case ast.Call(func=ast.Name() | ast.Attribute() as callee):
            return callee
    return None


def _computation(node: ast.AST, word: str, variables: set[str]) -> list[ast.stmt | ast.expr]:
    """The assignments to these variables, and what is returned as `word`, less what only training does."""
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.If(test=test, orelse=otherwise) if _in_training(test):
            children = [*otherwise]
        case ast.Assign() | ast.AugAssign():
            return [node] if variables & set_by(node) else []
        case ast.Return(value=ast.expr() as value):
            parts = value.elts if isinstance(value, ast.Tuple) else [value]
            return [part for part in parts if word in _words(variables_in(part))]
    return [step for child in children for step in _computation(child, word, variables)]


def _in_training(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        return any(map(_in_training, test.values))
    return isinstance(test, ast.Attribute) and test.attr == "training"


def _dumped(steps: list[ast.stmt | ast.expr]) -> list[str]:
    return [ast.dump(step) for step in steps]
