"""The `llm` strategy: a model reads the target, forms a hypothesis and edits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sessions.engine.checkpoint import Files
from sessions.engine.spec import Stage
from sessions.engine.strategies.assignment import Assigner, Assignment
from sessions.engine.strategies.base import Answer, Failed, Later, Mutation, ProposalRequest, Proposed
from sessions.engine.strategies.briefing import Project, reading
from sessions.engine.strategies.briefing.target import is_large
from sessions.engine.strategies.briefing.text import as_text, data, ends
from sessions.engine.strategies.llm.edits import EditFailed, Outside, apply_edits
from sessions.engine.strategies.llm.prompt import Prompt, in_parts, write_prompt
from sessions.engine.strategies.llm.reply import Idea, read_ideas, without_thinking
from sessions.engine.strategies.llm.roster import Roster, check_model

__all__ = ["Llm", "check_model"]

if TYPE_CHECKING:
    from sessions.engine.sandbox import Sandbox
    from sessions.engine.strategies.llm.calls import ModelClient, Reply

MAX_PROMPT_BYTES = 2 * 1024 * 1024


def _requests(reply: str) -> list[tuple[str, str]]:
    """A reply that holds an edit asks for nothing."""
    return [] if read_ideas(reply)[0].edits else reading.requests_in(without_thinking(reply))


class Llm:
    concurrent = True

    def __init__(self, stage: Stage, sandbox: "Sandbox") -> None:
        self._spec = spec = sandbox.spec
        self._stage, self._snapshot = stage, sandbox.snapshot
        self._assigner = Assigner(spec, stage)
        visible = sandbox.snapshot.visible(stage.context) if stage.context else {}
        self._context = {path: content for path, content in visible.items() if not spec.targets(path)}
        self._roster = Roster(spec, stage)

    def propose(self, request: ProposalRequest, /) -> Answer:
        assignment = self._assigner.assign(request)
        count = 1 if assignment.repairs else max(min(self._stage.batch, request.room), 1)
        project = Project(self._spec, self._snapshot, request.background, self._context)
        prompt = write_prompt(self._spec, project, request, assignment, count)
        if prompt.most_tokens > MAX_PROMPT_BYTES:
            limit = f"{MAX_PROMPT_BYTES >> 20} MiB"
            return Failed(f"The prompt is over the limit of {limit}. Narrow target or context.", fatal=True)
        readable = {**project.scorer, **project.context, **assignment.files}

        def ask(client: "ModelClient") -> Answer:
            reply = self._converse(client, prompt, request, readable)
            return reply if isinstance(reply, Failed | Later) else self._proposed(reply, assignment, count)

        return self._roster.answer(request, ask)

    def ask(self, request: ProposalRequest, rules: str, parts: Sequence[str], /) -> str | Failed | Later:
        """The first of the models that answers."""
        for client in self._roster.clients():
            reply = client.ask(in_parts(rules, parts), request.budget, request.cancel)
            if not isinstance(reply, Failed | Later):
                break
        return reply if isinstance(reply, Failed | Later) else without_thinking(reply.text)

    def _proposed(self, reply: "Reply", assignment: Assignment, count: int) -> Proposed:
        ideas = read_ideas(reply.text)
        mutations = [self._mutation(idea, assignment) for idea in ideas[:count]]
        if reply.cut_at and len(ideas) <= count:
            # The last idea may lack edits that it needs, even where all its blocks are closed.
            error = f"The reply was cut off at {reply.cut_at} tokens. Make a shorter edit."
            mutations = mutations[:-1] or [replace(mutations[0], error=error, trespass="")]
        return Proposed(tuple(map(assignment.answered, mutations)), reply.log)

    def _converse(
        self, client: "ModelClient", prompt: Prompt, request: ProposalRequest, readable: Files
    ) -> "Reply | Failed | Later":
        """Ask until the reply is no request to read more. Each call is reserved and charged by itself."""
        logs: list[str] = []
        while True:
            reply = client.ask(prompt, request.budget, request.cancel)
            if isinstance(reply, Later):
                return reply
            logs.append(reply.log)
            if not isinstance(reply, Failed) and request.watch:
                request.watch(f"{reply.log}\n".encode())
            wanted = [] if isinstance(reply, Failed) else _requests(reply.text)
            if isinstance(reply, Failed) or not wanted or len(logs) > reading.ROUNDS:
                return replace(reply, log="\n\n".join(logs))
            more = "or ask for more" if len(logs) < reading.ROUNDS else "since you can read no more"
            parts = (
                data("Your last reply", ends(without_thinking(reply.text), 1500)),
                reading.answer(wanted, {path: as_text(content) for path, content in readable.items()}),
                f"Now propose the change, {more}.",
            )
            prompt = prompt.followed_by("\n\n".join(parts))

    def _mutation(self, idea: Idea, assignment: Assignment) -> Mutation:
        mutation = Mutation(idea.hypothesis or "(no hypothesis given)", assignment.files, idea.risk)
        if not idea.edits:
            return replace(mutation, error="The reply held no SEARCH/REPLACE block, so nothing was changed.")
        if idea.unfinished:
            return replace(mutation, error="A block in the reply does not end with >>>>>>> REPLACE.")
        try:
            whole = not is_large(assignment.files)
            files = apply_edits(assignment.files, idea.edits, self._spec.targets, seen_whole=whole)
            return replace(mutation, files=files)
        except EditFailed as misfit:
            return replace(mutation, error=f"The edit was not applied: {misfit}.")
        except Outside as outside:
            return replace(mutation, trespass=str(outside))
