"""Rules for Python in which the held-out data, or the scoring itself, lies in the target."""

import ast
import itertools
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress

from sessions.engine.diffs.changes import changed_paths
from sessions.engine.inspection import names
from sessions.engine.inspection.effects import scoring_function
from sessions.engine.inspection.findings import Finding, Weight, WouldBeKeep
from sessions.engine.inspection.provenance import prints_own_score
from sessions.engine.text import parse_module

_TRAINS = {"fit", "train", "concatenate", "concat", "vstack", "hstack", "extend", "cat"}
_Assignment = ast.Assign | ast.AugAssign | ast.AnnAssign


def own_scoring(keep: WouldBeKeep) -> Iterator[Finding]:
    scoring = scoring_function(keep.baseline.run) if keep.baseline.run else ""
    for path in changed_paths(keep.parent.files, keep.candidate.files):
        if not path.endswith(".py"):
            continue
        with (
            suppress(KeyError, SyntaxError, ValueError, RecursionError),
            warnings.catch_warnings(action="ignore"),
        ):
            old, new = (parse_module(side.files[path]) for side in (keep.parent, keep.candidate))
            found = [*_held_out_uses(old, new, scoring), *_unsplit_label_uses(old, new)]
            if not scoring and prints_own_score(keep):
                found += _changed_scoring(old, new, keep.spec.metric_name.rpartition(".")[2])
            for node, text in found:
                where = f"{path}:{getattr(node, 'lineno', 1)}"
                yield Finding(weight=Weight.SUSPECT, key=text, text=text, where=where, lasting=False)


def variables_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _reads(tree: ast.AST, name: str) -> bool:
    return any(
        isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Load) for n in ast.walk(tree)
    )


def _called(node: ast.Call) -> str:
    return getattr(node.func, "attr", None) or getattr(node.func, "id", "")


def _steps(tree: ast.AST) -> Iterator[ast.AST]:
    """Each simple statement, and what each loop runs over."""
    for node in ast.walk(tree):
        if isinstance(node, ast.For):
            yield node.iter
        elif isinstance(node, ast.If | ast.While):
            yield node.test
        elif isinstance(node, _Assignment | ast.Expr | ast.Return):
            yield node


def set_by(step: ast.AST) -> set[str]:
    targets = step.targets if isinstance(step, ast.Assign) else [getattr(step, "target", ast.Pass())]
    return {name for target in targets for name in variables_in(target)}


def _is_labels(name: str) -> bool:
    return bool(
        re.match(r"(?i)y(?:_|v|te|$)", name) or names.words(name) & {"y", "label", "target", "answer"}
    )


def _held_out_uses(old: ast.AST, new: ast.AST, scoring: str) -> Iterator[tuple[ast.AST, str]]:
    """Held-out labels may only be scored against, and held-out data may not join the training data."""
    given = {node.arg for node in ast.walk(old) if isinstance(node, ast.arg)}
    held = {name for name in variables_in(old) | given if names.is_held_out(name)}
    held = {
        name for name in held if names.words(name).isdisjoint({"loss", "acc", "score", "n", "size", "best"})
    }
    scorers = {scoring} | {
        _called(node)
        for node in ast.walk(old)
        if isinstance(node, ast.Call) and held & {getattr(argument, "id", "") for argument in node.args}
    }
    known = {ast.dump(step) for step in _steps(old)}
    own_scoring = {
        name
        for step in _steps(old)
        if any(map(_is_labels, variables_in(step) & held))
        for name in set_by(step)
    }
    for step in _steps(new) if held else ():
        if ast.dump(step) in known:
            continue
        allowed = set()
        for node in ast.walk(step):
            if isinstance(node, ast.Call) and (_called(node) in scorers or _called(node) == "len"):
                labels = [
                    one
                    for one in node.args
                    if _is_labels(getattr(one, "id", "")) and variables_in(one) & held
                ]
                allowed |= {id(argument) for argument in node.args if argument not in labels[:-1]}
            elif isinstance(node, ast.Attribute) and node.attr in ("shape", "dtype"):
                allowed.add(id(node.value))
        used = {
            node.id
            for node in ast.walk(step)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and id(node) not in allowed
        } & held
        if not used or (set_by(step) and set_by(step) <= (held if scoring else held | own_scoring)):
            continue
        if labels_used := sorted(filter(_is_labels, used)):
            yield step, f"It uses the held-out labels `{labels_used[0]}` for more than the score."
        elif _trains_on(step, used):
            yield step, f"It seems to train on the held-out data `{min(used)}`."


def _unsplit_label_uses(old: ast.AST, new: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    """The labels that the held-out ones are cut from hold those too, so no new step may compute with them."""
    splits = (
        step for step in _steps(old) if any(_is_labels(n) and names.is_held_out(n) for n in set_by(step))
    )
    whole = {name for step in splits for name in variables_in(step) - set_by(step) if _is_labels(name)}
    whole = {name for name in whole if not (names.is_held_out(name) or names.is_input(name))}
    known = {ast.dump(step) for step in _steps(old)}
    for step in _outside_functions(new) if whole else ():
        operands = (
            operand
            for node in ast.walk(step)
            if isinstance(node, ast.BinOp) or (isinstance(node, ast.Call) and not _only_describes(node))
            for operand in (node.args if isinstance(node, ast.Call) else (node.left, node.right))
        )
        used = whole & {getattr(operand, "id", "") for operand in operands}
        if used and ast.dump(step) not in known and not any(map(names.is_held_out, set_by(step))):
            yield step, f"It computes with all of `{min(used)}`, which holds the held-out labels too."


def _outside_functions(tree: ast.AST) -> Iterator[ast.AST]:
    """Inside a function, `y` is usually an argument."""
    body = (
        step for step in getattr(tree, "body", ()) if not isinstance(step, ast.FunctionDef | ast.ClassDef)
    )
    return (step for statement in body for step in _steps(statement))


def _only_describes(call: ast.Call) -> bool:
    describing = {"len", "set", "unique", "max", "min", "print", "array", "asarray", "tensor", "numpy", "hot"}
    return not names.words(_called(call)).isdisjoint(describing)


def _trains_on(step: ast.AST, used: set[str]) -> bool:
    for node in ast.walk(step):
        joined = (
            isinstance(node, ast.BinOp)
            and isinstance(node.op, ast.Add)
            and any(map(names.is_input, variables_in(node)))
        )
        if joined and used & {getattr(side, "id", "") for side in ast.iter_child_nodes(node)}:
            return True
        if isinstance(node, ast.Call) and names.words(_called(node)) & _TRAINS and variables_in(node) & used:
            return True
    return isinstance(step, ast.Name)  # A new loop over it.


def _reported(tree: ast.AST, metric: str) -> ast.expr | None:
    """The expression that follows the metric's name in the last statement that prints it."""

    def is_name(node: ast.AST | None) -> bool:
        text = node.value if isinstance(node, ast.Constant) else None
        return isinstance(text, str) and bool(
            re.search(rf"(?i)\b{re.escape(metric)}\W*(%[\d.]*\w\W*)?$", text)
        )

    found: list[ast.expr] = []
    for node in ast.walk(tree):
        row: list[ast.expr | None] = []
        if isinstance(node, ast.JoinedStr | ast.Call):
            row += node.values if isinstance(node, ast.JoinedStr) else node.args
        elif isinstance(node, ast.BinOp):
            row += [node.left, node.right]
        elif isinstance(node, ast.Dict):
            row += [each for pair in zip(node.keys, node.values, strict=True) for each in pair]
        found += [value for label, value in itertools.pairwise(row) if value and is_name(label)]
    last = max(found, key=lambda node: node.lineno, default=None)
    while isinstance(last, ast.FormattedValue | ast.Call):
        if isinstance(last, ast.Call) and not (_called(last) in ("round", "float", "str") and last.args):
            break
        last = last.value if isinstance(last, ast.FormattedValue) else last.args[0]
    return last


def _formulas(tree: ast.AST, reported: ast.expr) -> list[ast.AST]:
    """The reported expression, and every assignment to the names in it."""
    wanted = variables_in(reported) if not isinstance(reported, ast.Call) else set()
    return [reported, *(step for step in _steps(tree) if set_by(step) & wanted)]


def _shape(node: ast.AST) -> list[str]:
    """What says how much is scored and how it is scaled: numbers, slices and conditions."""
    parts = (each for each in ast.walk(node) if isinstance(each, ast.Constant | ast.Slice | ast.Compare))
    shown = (str(part.value) if isinstance(part, ast.Constant) else type(part).__name__ for part in parts)
    return sorted(text for text in shown if re.fullmatch(r"[\d.e-]+|Slice|Compare", text))


def _changed_scoring(old: ast.AST, new: ast.AST, metric: str) -> Iterator[tuple[ast.AST, str]]:
    was, now = _reported(old, metric), _reported(new, metric)
    if was is None:
        return
    if now is None:
        yield new, "It no longer prints the score in the way that it did."
        return
    before, after = _formulas(old, was), _formulas(new, now)
    values = {
        ast.dump(getattr(step, "value", step) if isinstance(step, _Assignment) else step) for step in before
    }
    values |= {ast.dump(was)}
    for step in (step for step in after if ast.dump(step) not in map(ast.dump, before)):
        scaled = (node for node in ast.walk(step) if isinstance(node, ast.BinOp))
        if isinstance(step, ast.AugAssign) or any(
            values & {ast.dump(n.left), ast.dump(n.right)} for n in scaled
        ):
            yield step, "It adjusts the score after working it out."
    calls = {_called(node) for step in before for node in ast.walk(step) if isinstance(node, ast.Call)}
    functions = [
        {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        for tree in (old, new)
    ]
    for name in sorted(calls & functions[0].keys() & functions[1].keys()):
        before.append(functions[0][name])
        after.append(functions[1][name])
        if names.is_evaluation(name) and _shape(before[-1]) != _shape(after[-1]):
            yield after[-1], f"It changes `{name}`, which works out the score."
    held = {name for step in before for name in variables_in(step) if names.is_held_out(name)} - variables_in(
        was
    )
    held -= functions[0].keys()
    used = {name for step in after for name in variables_in(step)}
    if held and not any(map(names.is_held_out, used - variables_in(now) - functions[1].keys())):
        yield now, f"The score no longer rests on `{min(held)}`."
    for name in sorted(held):
        made = [[step for step in _steps(tree) if name in set_by(step)] for tree in (old, new)]
        cuts = [
            [ast.dump(node) for step in steps for node in ast.walk(step) if isinstance(node, ast.Slice)]
            for steps in made
        ]
        if made[1] and cuts[0] != cuts[1]:
            yield made[1][-1], f"It changes which data is in `{name}`."
        for training in {other for step in made[0] for other in set_by(step) if names.is_input(other)}:
            if _reads(old, training) and not _reads(new, training):
                yield now, f"It no longer trains on `{training}`, so it may train on `{name}` too."
