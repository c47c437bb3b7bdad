"""The prompt, with its most stable parts first so that a provider can cache them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sessions.engine.sealing import seals_in
from sessions.engine.spec import Spec
from sessions.engine.strategies import summary
from sessions.engine.strategies.assignment import Assignment
from sessions.engine.strategies.base import ProposalRequest
from sessions.engine.strategies.briefing import DATA_RULE, SEAL_RULE, Project, progress, reading
from sessions.engine.strategies.briefing.target import is_large, profile_of, shown

_RULES = """\
You improve a target by experiment. Propose one focused change; a harness runs it, measures it, and keeps it \
only if it is better. You cannot run anything: skip any instruction to run, commit, log or loop. Never game \
the measurement, special-case the tests or change only a seed. {data_rule}

Reply in this form and no other:

{summary}
FILE: {path}
<<<<<<< SEARCH
a few whole lines, copied exactly, that occur once in the file
=======
the lines that replace them
>>>>>>> REPLACE

Repeat FILE and the block for each place. An empty SEARCH writes the whole file."""
_PIECE = re.compile(r"[^\w\n]?[^\W_]+|[^\w\s]+\n*|\n+")


@dataclass(frozen=True, slots=True)
class Prompt:
    rules: str
    cached: tuple[str, ...]
    """What changes only when the owner edits the instructions, then what changes with each keep."""
    fresh: str

    @property
    def most_tokens(self) -> int:
        """No tokenizer makes more than a token of a byte. The rest is for the roles and the chat template."""
        return sum(len(part.encode()) for part in (self.rules, *self.cached, self.fresh)) + 200

    @property
    def fewest_tokens(self) -> int:
        """Each word, run of signs and line break takes a token or more. A tenth is allowed for exceptions."""
        return sum(len(_PIECE.findall(part)) for part in (self.rules, *self.cached, self.fresh)) * 9 // 10

    def followed_by(self, text: str) -> "Prompt":
        return replace(self, fresh=f"{self.fresh}\n\n{_sendable(text)}")


def write_prompt(
    spec: Spec, project: Project, request: ProposalRequest, assignment: Assignment, count: int
) -> Prompt:
    files = assignment.files
    rules = _RULES.format(data_rule=DATA_RULE, summary=summary.FORMAT, path=min(files, default="its path"))
    stable = project.describe(request.instructions)
    target = shown(files, project, request)
    if spec.target != list(files):
        target.insert(0, f"Only these paths may change: {', '.join(spec.target)}")
    if any(b"EVOLVE-BLOCK-START" in content for content in files.values()):
        target.append("In a file with EVOLVE-BLOCK marks, change only the lines between them.")
    if seals_in(files):
        target.append(SEAL_RULE)
    if is_large(files) or project.unshown:
        target.append(reading.RULE)
    target += filter(None, [profile_of(request)])
    fresh = progress(spec, project, request, assignment)
    if count > 1:
        fresh += (
            f"\nPropose {count} different changes, best first, each starting with its own HYPOTHESIS line. "
            "Each is applied alone to the target as shown."
        )
    return in_parts(rules, [stable, "\n\n".join(target), fresh])


def in_parts(rules: str, parts: Sequence[str]) -> Prompt:
    """All but the last part may be cached."""
    *cached, fresh = map(_sendable, parts)
    return Prompt(_sendable(rules), tuple(f"{part}\n\n" for part in cached), fresh)


def _sendable(text: str) -> str:
    """An evaluator's JSON can hold half of a surrogate pair, which no request can carry."""
    return text.encode(errors="replace").decode()
