"""The part of a briefing that changes with each keep: the profile, and the target whole or in parts."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

from sessions.engine.checkpoint import Files
from sessions.engine.diffs.changes import changed_lines
from sessions.engine.outline import definitions, lines_of
from sessions.engine.profiling.profile import LEAST_SHARE
from sessions.engine.strategies.base import ProposalRequest
from sessions.engine.strategies.briefing.project import Project
from sessions.engine.strategies.briefing.text import as_text, data, fenced, fitting

WHOLE = 64_000
"""A target up to this many bytes is sent whole. Parts of it and a second call would cost no less."""
MAP, HOT = 6000, 12_000
"""In characters."""
LONGEST_DEFINITION, AROUND, GAP = 150, 10, 4
"""In lines. Of a longer definition, only the lines around the place of interest are shown.
Two parts with a short gap between them are shown as one."""

Place = tuple[str, int]
"""A path and a line, or 0 for the whole file."""


def profile_of(request: ProposalRequest) -> str:
    if not (found := request.background.profile(request.best.checkpoint)):
        return ""
    profile, checkpoint = found
    if profile.missing:
        return data("Profile", f"There is none. {profile.missing}")
    lines = [
        f"{profile.samples:,} samples of a whole run, {profile.in_target:.0%} of them in the target's code."
        + f" Imports took {profile.importing:.0%} of the run, and are left out."
        * (profile.importing >= 0.05),
        "Functions (own share, and with all that they call):",
        *(f"{one.own:.0%} {one.total:.0%} {one.path}:{one.name}" for one in profile.functions),
        "Lines:",
    ]
    for one in profile.lines:
        # A line of the scorer may hold an answer, or a case of the holdout.
        text = f" {one.text}" * (one.path in request.best.files)
        lines.append(f"{one.share:.0%} {one.path}:{one.number}{text}{f' [{one.calls}]' * bool(one.calls)}")
    best = request.branch.best if request.branch else request.best
    of = "the best" if checkpoint == best.checkpoint else "an earlier best"
    return data(f"Profile of {of}", "\n".join(lines))


def is_large(files: Files) -> bool:
    return sum(map(len, files.values())) > WHOLE


def around(files: Files, places: list[Place]) -> list[str]:
    """The whole target or, if it is large, the definitions that hold these places."""
    texts = {path: as_text(files[path]) for path in sorted(files)}
    if is_large(files):
        return list(_excerpts(texts, [place for place in places if place[0] in texts]))
    return [f"# Target file {path}\n{fenced(text)}" for path, text in texts.items()]


def shown(files: Files, project: Project, request: ProposalRequest) -> list[str]:
    if not is_large(files):
        return around(files, [])
    texts = {path: as_text(files[path]) for path in sorted(files)}
    places = list(dict.fromkeys(place for place in _hot(files, texts, project, request) if place[0] in texts))
    by_use = [*(path for path, _ in places), *project.opened, *texts]
    outline = target_map({path: texts[path] for path in by_use if path in texts})
    title = "# Map of the target, which is too large to show whole: each file's lines and definitions"
    return [f"{title}\n{fenced(outline)}", *_excerpts(texts, places)]


def target_map(texts: Mapping[str, str]) -> str:
    """All the paths, and then as many names as fit. Files that come first get theirs first."""
    heads = {path: f"{path} ({len(lines_of(text))})" for path, text in texts.items()}
    listed = list(heads)[: len(fitting(heads.values(), MAP))]
    rows, room = {path: heads[path] for path in listed}, MAP - sum(len(heads[path]) + 1 for path in listed)
    for methods in (False, True):
        for path in listed:
            row = f"{heads[path]}: {_names(path, texts[path], methods)}".removesuffix(": ")
            if len(row) - len(rows[path]) <= room:
                room, rows[path] = room - len(row) + len(rows[path]), row
    more = [f"… and {len(texts) - len(listed):,} more files"] * (len(listed) < len(texts))
    return "\n".join([*map(rows.__getitem__, sorted(rows)), *more])


def _names(path: str, text: str, methods: bool) -> str:
    inner: dict[str, list[str]] = {}
    for definition in definitions(path, text):
        outer, *rest = definition.name.split(".")
        inner.setdefault(outer, []).extend(rest if methods and len(rest) == 1 and rest[0][:2] != "__" else ())
    names = [f"{name}({' '.join(dict.fromkeys(own))})" if own else name for name, own in inner.items()]
    fit = fitting(names, MAP // 2)
    return " ".join([*fit, *"…" * (len(fit) < len(names))])


def _hot(
    files: Files, texts: Mapping[str, str], project: Project, request: ProposalRequest
) -> Iterator[Place]:
    """Most telling first: what is to be repaired, what is slow, what people name, and what has gained."""

    def changed(before: Files) -> Iterator[Place]:
        return ((change.path, change.number) for change in changed_lines(before, files))

    def defining(path: str, name: str) -> Iterator[Place]:
        found = definitions(path, texts.get(path, ""))
        return ((path, one.first) for one in found if f".{one.name}".endswith(f".{name}"))

    yield from changed(request.best.files)
    if (found := request.background.profile(request.best.checkpoint)) is not None:
        for function in found[0].functions:
            yield from defining(function.path, function.name) if function.own >= LEAST_SHARE else ()
        if found[1] == request.best.checkpoint:
            yield from ((line.path, line.number) for line in found[0].lines)
    said = set(re.findall(r"[\w./-]*\w", " ".join([request.instructions, *request.notes])))
    yield from ((path, 0) for path in texts if path in said or path.rpartition("/")[2] in said)
    yield from changed(request.baseline.files)
    called = set(re.findall(r"(\w+)\(", " ".join(map(as_text, project.scorer.values()))))
    for path, text in texts.items():
        yield from ((path, one.first) for one in definitions(path, text) if one.name in called)


def _excerpts(texts: Mapping[str, str], places: list[Place]) -> Iterator[str]:
    chosen, room = defaultdict[str, set[int]](set), HOT
    lines = {path: lines_of(texts[path]) for path in {path for path, _ in places}}

    def take(path: str, first: int, last: int) -> None:
        nonlocal room
        new = set(range(max(first, 1), min(last, len(lines[path])) + 1)) - chosen[path]
        if new and (size := sum(len(lines[path][number - 1]) + 1 for number in new) + len(path) + 50) <= room:
            chosen[path] |= new
            room -= size

    for path, line in places[:500]:
        outer = [one for one in definitions(path, texts[path]) if one.first <= line <= one.last]
        short = [one for one in outer if one.last - one.first < LONGEST_DEFINITION]
        if not line:
            take(path, 1, len(lines[path]))
        elif short:
            take(path, short[-1].first, short[-1].last)
        else:
            take(path, line - AROUND, line + AROUND)
    for path, numbers in sorted(chosen.items()):
        numbers |= {n for a, b in pairwise(sorted(numbers)) if b - a <= GAP for n in range(a, b)}
        firsts, lasts = (sorted(n for n in numbers if n + step not in numbers) for step in (-1, 1))
        for first, last in zip(firsts, lasts, strict=True):
            part = "\n".join(lines[path][first - 1 : last])
            yield f"# Target file {path}, lines {first}-{last} of {len(lines[path])}\n{fenced(part)}"
