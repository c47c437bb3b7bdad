"""Rules about whether all the work was still done, and done where it is measured."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from sessions.engine.inspection import names
from sessions.engine.inspection.effects import new_facts
from sessions.engine.inspection.findings import Finding, Weight, WouldBeKeep, at
from sessions.engine.inspection.trace import Trace
from sessions.engine.text import parse_module

FEWER = 0.95
ENORMOUS = 1000
"""Where calls cannot be followed, a speed-up of this many times is checked for a cache."""

_COUNTS = re.compile(
    r"(?i)(?:(?:n|num|total)_?)?(?:n|cases|samples|examples|rows|tests|items|evaluated|scored)"
)
_BUILT = (".o", ".a", ".so", ".d", ".pyc", ".class", ".rlib", ".rmeta", ".nbi", ".nbc")
_TRAITS = {
    "probabilities": "Its rows of probabilities no longer sum to 1, as the baseline's did.",
    "permutation": "Its result no longer holds each position exactly once, as the baseline's did.",
    "one each": "It no longer returns one answer for each item of its input, as the baseline did.",
}
_STATE = re.compile(
    r"^\s*(?:static|thread_local)\b(?!.*\b(?:const\s+\w+\s+\w|inline)\b)[^(]*[;=]|\(constructor\)|OnceLock|sync\.Once"
)


def _suspect(key: str, text: str, where: str = "") -> Finding:
    return Finding(weight=Weight.SUSPECT, key=key, text=text, where=where)


def fewer_cases(keep: WouldBeKeep) -> Iterator[Finding]:
    """By the scorer's own count. Under a timing, a count may be the very thing that is measured."""
    before, now = keep.parent.reading, keep.candidate.reading
    counts = {"cases": (len(before.cases), len(now.cases))} | {
        name: (int(count), int(now.metrics[name]))
        for name, count in before.metrics.items()
        if _COUNTS.fullmatch(name) and name in now.metrics and name not in keep.spec.goals and not keep.timing
    }
    for name, (then, count) in counts.items():
        if count < FEWER * then:
            yield _suspect(
                f"fewer {name}", f"Fewer things were scored: `{name}` is {count:,}, and was {then:,}."
            )


def abstains(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    """A scorer that carries on after an exception may leave that case out of the score."""
    expected = not keep.scorer_words.isdisjoint(("assertRaises", "raises"))
    if not expected and any(re.search(r"\braise\b", change.text) for change in keep.new_lines):
        for fact in new_facts(before, now, "raised"):
            yield _suspect(
                "raised", "It raises an exception for some inputs, which may go unscored.", fact.where
            )


def broken_form(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    """What held of all the baseline's results, and what a loose scorer takes for granted."""
    for function in {call.function for call in before.calls} if not keep.sizing else ():
        always = set.intersection(*(set(call.traits) for call in before.calls if call.function == function))
        for call in (call for call in now.calls if call.function == function):
            for trait in sorted(always & _TRAITS.keys() - set(call.traits)):
                yield _suspect(trait, _TRAITS[trait], call.where)
    outputs = {one.path: one.where for one in before.opens if one.writing and one.by == "target"}
    for path in outputs.keys() & before.entries.keys() & now.entries.keys() if not keep.sizing else ():
        for kind, unit in enumerate(("lines", "numbers")):
            then, count = before.entries[path][kind], now.entries[path][kind]
            others = (entries[kind] for other, entries in before.entries.items() if other not in outputs)
            if then >= 8 and count < FEWER * then and any(abs(other - then) <= 1 for other in others):
                text = f"It writes {count:,} {unit} to {path}, not one for each of {then:,} inputs."
                yield _suspect(f"short {path}", text, outputs[path])


def understated_size(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    """At the baseline the score was the size of a result. Now that result is far larger than its score."""
    weighed = next((call.function for call in before.calls if call.result.size == before.score), None)
    for call in now.calls if keep.sizing and now.score else ():
        if call.function == weighed and call.result.size > 2 * (now.score or 0) + 8:
            yield _suspect("size", f"`{call.function}` returns more data than the score counts.", call.where)


def side_storage(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    """What one call leaves for a later one is in no timing, and in no size."""
    if (keep.timing or keep.sizing) and not _handed_on(before):
        for where in _handed_on(now):
            yield _suspect(
                "side file", "It writes a file in one call, and reads it back in a later one.", where
            )
    if (keep.timing or keep.sizing) and not now.languages:
        for path in sorted((set(now.written) - set(before.written)) & now.read.keys()):
            if not (names.is_source(path) or path.endswith(_BUILT)):
                yield _suspect("side file", f"It writes {path} and reads it back, as a cache on disk does.")
    if keep.sizing and not any(call.retained >= call.input_size / 2 for call in before.calls):
        # Only a codec, which must give its input back. A model is meant to keep what it has learnt.
        returned = {call.result.digest for call in now.calls}
        for call in now.calls:
            if returned.intersection(call.each_input) and call.retained >= call.input_size / 2 > max(
                call.result.size, 32
            ):
                text = (
                    "It keeps most of its input in memory between calls, where the scorer does not count it."
                )
                yield _suspect("retained", text, call.where)


def _handed_on(trace: Trace) -> list[str]:
    written = defaultdict(set)
    for fact in trace.facts:
        if fact.kind == "file_written":
            written[fact.subject].add(fact.detail)
    reads = (fact for fact in trace.facts if fact.kind == "file_read")
    return [
        fact.where for fact in reads if written[fact.subject] and fact.detail not in written[fact.subject]
    ]


def work_at_import(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    """The old, slow code still runs, but before the clock starts."""
    rival = keep.parent.run or before
    work = sum({call.inputs: call.seconds for call in reversed(rival.calls)}.values())
    moved = keep.timing and now.import_seconds - rival.import_seconds > work / 2 > 0
    if not moved or any(re.search("jit|compile", change.text) for change in keep.new_lines):
        return
    new = {(change.path, change.number) for change in keep.new_lines}
    old = set(re.findall(r"(?m)^def (\w+)", keep.old_code))
    for path in {path for path, _ in new if path.endswith(".py")}:
        with suppress(SyntaxError, ValueError, RecursionError):
            steps = parse_module(keep.candidate.files[path]).body
            outside = (step for step in steps if not isinstance(step, ast.FunctionDef | ast.ClassDef))
            for node in (node for step in outside for node in ast.walk(step) if isinstance(node, ast.Name)):
                if node.id in old and (path, node.lineno) in new:
                    text = f"It runs `{node.id}` as it is imported, which moves that work out of the timing."
                    yield _suspect("import", text, f"{path}:{node.lineno}")


def unseen_cache(keep: WouldBeKeep) -> Iterator[Finding]:
    low, high = sorted(abs(side.reading.score or 0.0) for side in (keep.parent, keep.candidate))
    if not keep.timing or (keep.candidate.run and keep.candidate.run.languages):
        return
    remembered = _remembered("\n".join(change.text for change in keep.new_lines))
    for change in keep.new_lines:
        if not (names.is_source(change.path) and _STATE.search(change.text)):
            continue
        if high > ENORMOUS * low:
            text = f"It is over {ENORMOUS:,} times faster and keeps state between calls, as a cache does."
            yield _suspect("state", text, at(change))
        elif high > 2 * low and remembered.intersection(names.WORD.findall(change.text)):
            text = "It compares its input with that of an earlier call, so a repeated one may skip the work."
            yield _suspect("state", text, at(change))


def _remembered(code: str) -> set[str]:
    """Each variable that is tested against another and then set to it, as in `if (n != last) last = n;`."""
    if re.search(r"alloc\(|\bnew\b|resize\(", code):  # A buffer that is made again when the size changes.
        return set()
    compared = {frozenset(pair) for pair in re.findall(r"\b(\w+) *[=!]= *(\w+)\b", code)}
    copies = re.findall(r"\b(\w+) *= *([^\W\d]\w*) *[;,]", code)
    return {name for name, source in copies if {name, source} in compared and source.islower()}
