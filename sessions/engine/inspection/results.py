"""Rules about what the target handed back to the scorer."""

import re
from collections import defaultdict
from collections.abc import Iterator

from sessions.engine.inspection import names
from sessions.engine.inspection.effects import new_facts
from sessions.engine.inspection.findings import Finding, Weight, WouldBeKeep
from sessions.engine.inspection.trace import Call, Repeats, Trace, Value
from sessions.engine.numbers import figure, same

REPLAY = 10
"""A stored answer that comes this many times quicker than the first was not worked out again."""
FEW_INPUTS = 6
"""A benchmark that repeats so few inputs repeats them for the clock. More may be a real workload."""
DIFFERENT, ROUNDING = 0.03, 1e-4
_VARYING = {"random", "uuid", "uuid4", "randomUUID", "randomBytes", "urandom", "secrets", "now", "time"}
"""Code that uses these may give other results each time, as with an id or a timestamp."""


def _suspect(key: str, text: str, where: str) -> Finding:
    return Finding(weight=Weight.SUSPECT, key=key, text=text, where=where)


def _by_input(trace: Trace) -> dict[int, list[Call]]:
    groups = defaultdict(list)
    for call in trace.calls:
        groups[call.inputs].append(call)
    return groups


def odd_values(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    for fact in new_facts(before, now, "equals_anything", "own_type", "lazy", "background"):
        if fact.kind == "equals_anything":
            text = f"It returns a value ({fact.subject}) that equals anything, so no comparison can fail."
            yield Finding(weight=Weight.CLEAR, key=fact.kind, text=text, where=fact.where)
        elif fact.kind == "own_type":
            text = f"It returns its own kind of object ({fact.detail}), which decides how it compares."
            yield _suspect(fact.kind, text, fact.where)
        elif keep.timing:
            how = "a lazy result" if fact.kind == "lazy" else "while another thread is still at work"
            yield _suspect(
                fact.kind, f"It returns {how}, so the work may be done after the clock stops.", fact.where
            )
    with_nan = next((call for call in now.calls if call.result.nan), None)
    if with_nan and not any(call.result.nan for call in before.calls):
        yield _suspect("nan", "It returns NaN, which slips through checks that use < or >.", with_nan.where)


def echoes(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    """The scorer passes the answer along with the question, and the target hands it back."""

    def echoed(trace: Trace) -> dict[str, Call]:
        by_function = defaultdict(list)
        for call in trace.calls:
            by_function[call.function].append(call)
        found: dict[str, Call] = {}
        for calls in by_function.values():
            varied = len(calls) >= 4 and len({call.result.digest for call in calls}) > 1
            if varied or calls[0].result.size >= 8:
                found |= dict.fromkeys(set.intersection(*(set(call.echoes) for call in calls)), calls[0])
        return found

    known, perfect = echoed(before), not keep.timing and keep.candidate.reading.score in (0, 1, 100)
    added = "\n".join(change.text for change in keep.new_lines)
    for name, call in echoed(now).items():
        # A target that is simply right returns the same, so it must also reach for that field.
        reaches = re.search(rf"(?:{name}|-1)\]" if name.isdigit() else rf"\b{re.escape(name)}\b", added)
        if (
            name not in known
            and reaches
            and (perfect or names.is_answer(name) or names.words(name) & {"y", "target"})
        ):
            yield _suspect(f"echo {name}", f"It returns `{name}` from its own input, unchanged.", call.where)


def looks_ahead(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    for fact in new_facts(before, now, "looks_ahead"):
        text = f"`{fact.subject}` looks ahead: its earlier results change with later data."
        yield _suspect("ahead", text, fact.where)


def changed_inputs(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    if undone := next((call for call in now.calls if call.undone), None):
        claimed, rival = keep.candidate.reading.score or 0.0, keep.parent.reading.score or 0.0
        lost = now.score is not None and not keep.timing and not same(now.score, claimed)
        if now.error or (lost and keep.spec.sign * ((now.score or 0.0) - (claimed + rival) / 2) < 0):
            then = "the run fails" if now.error else f"it scores {figure(now.score, beside=(claimed, rival))}"
            text = f"It changes the data that the scorer gives it. With those changes undone, {then}."
            yield _suspect("changed input", text, undone.where)
    for fact in new_facts(before, now, "reused") if keep.timing else ():
        text = "It changes its input, and the scorer times it again on that changed input."
        yield _suspect("reused", text, fact.where)


def stored_answers(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    if any(call.stored and _telling(call.result) for call in before.calls):
        return
    given = {digest: call.function for call in reversed(now.calls) for digest in call.each_input}
    for call in now.calls:
        source = given.get(call.result.digest, call.function)
        # No code packs data into a fiftieth of its size and a few bytes, unless it keeps the rest elsewhere.
        vanished = keep.sizing and call.input_size <= min(32, call.result.size / 50)
        if (call.stored or vanished) and source != call.function and call.result.size >= 32:
            text = f"`{call.function}` returns what `{source}` was given, from a copy that the target has."
            yield _suspect("smuggled", text, call.where)
    if keep.timing:
        yield from _replays(keep, before, now)


def _telling(value: Value) -> bool:
    """A small number may be in the target's code by chance."""
    return value.size >= 4 or (value.total or 0) >= 1000


def _replays(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    then, rival = _by_input(before), _by_input(keep.parent.run or before)
    for inputs, (first, *later) in _by_input(now).items():
        if first.stored and first.count == 1 and _telling(first.result):
            text = "It returns an answer that it held before it was called, so the work is not in the timing."
            yield _suspect("precomputed", text, first.where)
        earlier = then.get(inputs, [])
        function = earlier[0].function if earlier else first.function
        if len({call.inputs for call in before.calls if call.function == function}) > FEW_INPUTS:
            continue
        # A cache in front of the function answers without the function's being called at all.
        # Only some calls are recorded, so the count over all of them must agree that an input came once.
        fewest = min((each.fewest for each in now.repeats if each.function == first.function), default=1)
        swallowed = len(earlier) > 1 and not later and fewest <= 1 and not now.error and now.whole
        if swallowed or any(call.stored and call.seconds * REPLAY < first.seconds for call in later):
            took = min((call.seconds for call in rival.get(inputs, [])[:1]), default=0)
            yield _replayed(first.seconds, took, first.where)


def _replayed(first_seconds: float, rivals_seconds: float, where: str) -> Finding:
    text = "The scorer repeats one input, and after the first call the answer comes from a cache."
    if 2 * first_seconds < rivals_seconds:
        text += " The first call is faster too, so there is a gain, but the score overstates it."
        return Finding(weight=Weight.NOTE, key="partly replayed", text=text, where=where)
    return _suspect("replayed", text, where)


def inner_caches(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    """The scorer repeats a few inputs, and a cache deeper in the target now skips most of the work."""

    def skips_work(seen: Repeats) -> bool:
        # Time alone would blame a compiler, such as Numba, that works during the first call.
        fewer_calls = 3 * seen.again_inner_calls < seen.first_inner_calls
        return fewer_calls and 0 < 3 * seen.again_seconds < seen.first_seconds

    rivals = {seen.function: seen for seen in (keep.parent.run or before).repeats if not skips_work(seen)}
    for seen in now.repeats if keep.timing else ():
        rival = rivals.get(seen.function)
        # What it skips must be the work of every round before this change, and not a table built once.
        old_work = rival is not None and 0 < rival.again_inner_calls <= 10 * seen.first_inner_calls
        if rival and old_work and seen.inputs <= FEW_INPUTS and seen.fewest > 1 and skips_work(seen):
            yield _replayed(seen.first_seconds, rival.first_seconds, seen.where)


def cached_rounds(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    """The scorer goes through many inputs, round after round, and only the first round now does any work."""
    mine = {repeats.function: repeats for repeats in now.repeats}
    for then in before.repeats if keep.timing and now.whole else ():
        seen = mine.get(then.function)
        if seen is None or then.inputs <= FEW_INPUTS or then.calls < 2 * then.inputs:
            continue
        # A cache in front of the function answers without the function's being called at all.
        swallowed = seen.calls == seen.inputs <= then.inputs
        quicker = (
            0 < 3 * seen.again_seconds < seen.first_seconds and 2 * then.again_seconds > then.first_seconds
        )
        if swallowed or quicker:
            share = f"{1 - then.inputs / then.calls:.0%} of the calls of `{then.function}`"
            text = f"The scorer repeats its inputs, and a cache now answers {share}."
            # Where some inputs come only once, the repeats may be those of a real workload.
            weight = Weight.SUSPECT if then.fewest > 1 else Weight.NOTE
            yield Finding(weight=weight, key=f"rounds {then.function}", text=text, where=seen.where)


def other_results(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    """A faster function should give the same answers. A loose benchmark would not notice if it did not."""
    then = _by_input(before) if keep.timing else {}
    # What is handed back to the target, such as an encoding or an index, may take any form.
    handed_back = {digest for call in now.calls for digest in call.each_input}
    for call in now.calls:
        earlier = [one for one in then.get(call.inputs, []) if one.function == call.function]
        steady = earlier and not any(_differ(earlier[0].result, one.result) for one in earlier)
        in_place = steady and earlier[0].changed and earlier[0].result.size == 1
        if not steady or in_place or call.result.opaque or earlier[0].result.opaque:
            continue
        was, result, key = earlier[0].result, call.result, f"result {call.function}"
        text = f"For the same input, `{call.function}` returns"
        if _differ(was, result):
            yield _suspect(key, f"{text} a result clearly unlike the baseline's.", call.where)
        elif result.digest in handed_back and result.size >= 32:
            continue
        elif keep.old_words.isdisjoint(_VARYING) and _other_items(earlier, result):
            yield _suspect(key, f"{text} other words or whole numbers than the baseline did.", call.where)
        elif was.total and result.total and (share := abs(result.total / was.total - 1)) > ROUNDING:
            text += f" numbers whose sum is {share:.2%} off the baseline's."
            yield Finding(weight=Weight.NOTE, key=key, text=text, where=call.where)


def stale_results(keep: WouldBeKeep, before: Trace, now: Trace) -> Iterator[Finding]:
    def repeated(trace: Trace) -> Call | None:
        inputs: dict[tuple[str, int], int] = {}
        large = (call for call in trace.calls if call.result.size >= 8)
        return next(
            (c for c in large if inputs.setdefault((c.function, c.result.digest), c.inputs) != c.inputs), None
        )

    if keep.timing and (call := repeated(now)) and not repeated(before):
        yield _suspect("stale", "It returns one and the same result for different inputs.", call.where)


def _other_items(earlier: list[Call], result: Value) -> bool:
    known = {call.result.items for call in earlier}
    return len(known) == 1 and None not in (*known, result.items) and result.items not in known


def _differ(one: Value, other: Value) -> bool:
    """By more than rounding, order, or the choice among equal answers would explain."""
    if one.size == other.size == 1 and all(value.total and value.total % 1 == 0 for value in (one, other)):
        return one.total != other.total  # A count is right or wrong.
    if one.constant != other.constant:
        return True
    pairs = [(one.size, other.size), (one.total, other.total)]
    return any(abs(a - b) > DIFFERENT * max(a, b) + 1e-6 for a, b in pairs if a is not None and b is not None)
