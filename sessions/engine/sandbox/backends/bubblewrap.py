"""The bubblewrap back end: an allow-listed root, with the run's view at the project's own path."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from pathlib import Path

from sessions.engine.checkout.survey import Part
from sessions.engine.checkout.tree import remove, walk
from sessions.engine.checkpoint import Files
from sessions.engine.sandbox.backends.base import MappedFolder, PreparedRun
from sessions.engine.sandbox.backends.copy import Copy
from sessions.engine.sandbox.backends.covering import Covering, Mount
from sessions.engine.sandbox.backends.git_layer import git_layer
from sessions.engine.sandbox.backends.image_root import image_mounts
from sessions.engine.sandbox.policy import Policy
from sessions.engine.sandbox.scratch import mark, scratch_folder
from sessions.engine.sandbox.shell import SHELL, Shell
from sessions.engine.sandbox.toolchains import gpu_files
from sessions.engine.supervisor import peak

# The one folder that is the sandbox's own whatever the spec shows.
_INPUTS = Path("/dev/autoresearch")


def _host_mounts(policy: Policy) -> Iterator[Mount]:
    own = {Path("/tmp"): "--tmpfs", Path.home(): "--tmpfs", Path("/proc"): "--proc", Path("/dev"): "--dev"}
    if policy.image:
        own[Path.home()] = "--dir"  # Root's may hold the image's tools.
    shown = dict.fromkeys(policy.readable, "--ro-bind") | dict.fromkeys(policy.writable, "--bind")
    for path, option in own.items():
        if path != Path("/"):
            yield path, [option, path]
    yield Path("/var/tmp"), ["--dir", "/var/tmp"]
    if os.getuid() == 0:  # Root needs no capability to change the kernel's settings, and bubblewrap lets it.
        yield Path("/proc/sys"), ["--ro-bind", "/proc/sys", "/proc/sys"]
    for device in gpu_files():
        yield device, ["--dev-bind", device, device]
    for path, option in shown.items():
        real = path.resolve()
        if real != path and shown.keys().isdisjoint(path.parents) and path not in own:
            # Whatever a link leads to is shown as well, and a link costs no mount.
            yield path, ["--symlink", real, path]
        elif real == path:
            yield path, [option, path, path]
    for path in sorted(policy.withheld - {policy.snapshot.project / path for path in policy.cover.paths}):
        if policy.shows(path.parent) and path.exists() and path != policy.snapshot.project:
            yield path, ["--tmpfs", path] if path.is_dir() else ["--dev-bind", "/dev/null", path]


def _turn(mount: Mount) -> tuple[bool, int]:
    """The innermost comes last, and so decides.

    Bubblewrap reads the whole mount table again for each bind, so the folders that fill it go at the end.
    """
    parts = mount[0].parts
    return parts[1:2] in (("dev",), ("proc",), ("sys",)), len(parts)


class Instance:
    """One bubblewrap process, from its start to its end. `layers` takes a modifier's writes."""

    def __init__(self, options: list[str], layers: Path, *, metered: bool) -> None:
        self.layers = layers
        self.pid = self.peak_memory = 0
        # Not a pipe: were the runner to die now, SIGPIPE would end bubblewrap and strand its child.
        nameless = partial(tempfile.TemporaryFile, buffering=0, dir=layers.parent)
        self._info, self._peak = nameless(), nameless() if metered else None
        info, meter = self._info.fileno(), [self._peak.fileno()] if self._peak else []
        parent = [sys.executable, "-IS", peak.__file__, str(meter[0])] if meter else []

        def spawn(handles: Sequence[int]) -> None:
            self.process = subprocess.Popen(
                [*parent, *options, "--info-fd", str(info), *SHELL],
                stdin=handles[0],
                stdout=handles[1],
                stderr=handles[2],
                pass_fds=[info, *meter],
                cwd="/",
                env={},
                start_new_session=True,
            )

        self.shell = Shell(spawn)

    def await_ready(self) -> None:
        self.shell.await_ready()
        with self._info:
            self.pid = json.loads(os.pread(self._info.fileno(), 4096, 0))["child-pid"]

    def end(self) -> None:
        """The kernel ends a namespace's every process with its first, and bubblewrap waits for that."""
        if self.pid and self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self.shell.close()
        if self.process.wait() < 0 and not self.pid:
            # Ended from outside as it started, bubblewrap leaves a child that waits for it for ever.
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self._info.close()
        if self._peak:
            with self._peak:
                self.peak_memory = int(os.pread(self._peak.fileno(), 64, 0) or 0)
            self._peak = None


class Bubblewrap:
    """With overlays, a run costs the same whatever the project's size. Without, it gets a private copy."""

    def __init__(self, program: str, overlays: bool, policy: Policy, folder: Path) -> None:
        self._policy = policy
        self._snapshot = policy.snapshot
        self._git = git_layer(policy, folder / "git")
        self._make_copy = partial(Copy, policy, folder / "project", self._git, mounted=True)
        self._options = [program, "--unshare-all", "--die-with-parent", "--new-session", "--as-pid-1"]
        self._options += ["--cap-drop", "ALL", *["--share-net"] * policy.online]
        self._mounts = list(_host_mounts(policy))
        self._cleanup = ExitStack()
        # An overlay that goes flushes the whole disk under its upper layer, so that is best in memory.
        self._layers = self._cleanup.enter_context(scratch_folder(in_memory=True))
        self._covering = Covering(policy, self._layers, folder)
        self._copy = None if overlays and self._covering.make_whiteouts() else self._make_copy()
        # A runner killed in the instant that bubblewrap starts strands it, until a sweep finds it by this.
        self._options += ["--unsetenv", mark(self._layers)]
        self._numbers = count()
        self._spent: list[Instance] = []
        self._ahead: deque[Instance] = deque()
        self._handle = -1

    def _project_mounts(self, layers: Path) -> Iterator[Mount]:
        project, modifier = self._snapshot.project, self._policy.modifier
        frozen = self._snapshot.layers(modifier=modifier)
        if self._git:
            frozen.append(self._git.folder)
            if (link := self._git.link(project)) and not self._policy.shows(link[0].parent):
                yield link[0], ["--symlink", str(link[1]), link[0]]
        lower = [word for layer in frozen for word in ("--overlay-src", str(layer))]
        lower += map(str, self._covering.layers(project))
        if self._copy:
            yield project, ["--bind", self._copy.root, project]
        elif modifier:
            # An upper layer that we can see lists the edits, with no walk of the whole project.
            for name in ("upper", "work"):
                (layers / name).mkdir(parents=True)
            yield project, [*lower, "--overlay", layers / "upper", layers / "work", project]
        else:
            yield project, [*lower, "--tmp-overlay", project]
        for name in self._copy.borrowed if self._copy else self._snapshot.borrowed(modifier=modifier):
            path = project / name
            if self._policy.cover.hides(name):
                continue
            if path.is_dir() and not self._copy:
                yield path, ["--overlay-src", path, *self._covering.layers(path), "--tmp-overlay", path]
            else:
                yield path, ["--ro-bind-try", path, path]
                yield from self._covering.mounts(path, overlays=False)

    def _launch(self) -> Instance:
        layers = self._layers / str(next(self._numbers))
        mounts = [*self._mounts, *self._project_mounts(layers)]
        for root in {*self._policy.readable, *self._policy.writable} if self._policy.cover.paths else ():
            mounts += self._covering.mounts(root, overlays=not self._copy)
        if self._policy.image:
            mounts += list(image_mounts(self._policy.image, mounts, overlays=not self._copy))
        mounts.sort(key=_turn)
        options = [*self._options, *(str(word) for _, words in mounts for word in words)]
        return Instance(options, layers, metered=bool(self._policy.memory_mb))

    def prepare(self) -> PreparedRun:
        for instance in [one for one in self._spent if one.process.poll() is not None]:
            self._spent.remove(instance)
            instance.end()
            remove(instance.layers)
        if self._copy:
            self._copy.reset()
        # Starting takes longer than a quick run and its bookkeeping together, so overlays keep two ahead.
        while len(self._ahead) < (1 if self._copy else 2):
            self._ahead.append(self._launch())
        instance = self._ahead.popleft()
        self._spent.append(instance)
        try:
            instance.await_ready()
        except OSError as error:
            if self._copy or "overlay" not in str(error).lower():
                raise
            # The probe cannot know that a large folder has a mount in it, or lies on an odd file system.
            while self._ahead:
                self._ahead.pop().end()
            self._copy = self._make_copy()
            return self.prepare()
        # Its files are reached through its first process, so the target need touch no disk. The
        # project is held open, since a run could put a link in the place of the folders above it.
        root, home, project = f"/proc/{instance.pid}/root", Path.home(), self._snapshot.project
        self._handle = os.open(f"{root}{project}", os.O_RDONLY)
        return PreparedRun(
            instance.shell,
            instance.pid,
            project=MappedFolder(project, self._view),
            inputs=MappedFolder(_INPUTS, Path(f"{root}{_INPUTS}")),
            variables={"TMPDIR": "/tmp"} | self._policy.variables | {"HOME": str(home)},
        )

    @property
    def _view(self) -> Path:
        return Path(f"/proc/self/fd/{self._handle}")

    def write_target(self, files: Files) -> None:
        if self._copy:
            self._copy.write_target(files)
        else:
            self._snapshot.write_target(files, self._view)

    def touched(self) -> Iterable[str]:
        if self._copy:
            return self._copy.touched()
        lower, touched = self._snapshot.folder / Part.OPEN, set()
        for path, entry in walk(self._spent[-1].layers / "upper"):
            touched.add(path)
            if self._snapshot.holds(Part.OPEN, path) and not (lower / path).is_symlink():
                # A folder that was deleted or made anew takes with it what the snapshot had there.
                kept = _names(self._view / path) if entry.is_dir(follow_symlinks=False) else set()
                for name in _names(lower / path) - kept:
                    touched.add(f"{path}/{name}")
                    if not (lower / path / name).is_symlink():
                        touched.update(inner for inner, _ in walk(lower, f"{path}/{name}"))
        return touched

    def intact(self) -> bool:
        if self._copy:
            return self._copy.intact()
        return not self._policy.modifier or (self._spent[-1].layers / "upper").is_dir()

    def peak_memory(self) -> int:
        self._let_go()
        self._spent[-1].end()
        return self._spent[-1].peak_memory

    def end_processes(self) -> None:
        self._let_go()
        instance = self._spent[-1]
        # Where the shell is alone, it ends when its socket closes, and nobody need wait for that.
        if sum(name.isdigit() for name in _names(Path(f"/proc/{instance.pid}/root/proc"))) != 1:
            instance.end()

    def _let_go(self) -> None:
        if self._handle >= 0:
            os.close(self._handle)
        self._handle = -1

    def close(self) -> None:
        self._let_go()
        for instance in (*self._spent, *self._ahead):
            instance.end()
        self._cleanup.close()
        if self._copy:
            self._copy.close()


def _names(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return set()
