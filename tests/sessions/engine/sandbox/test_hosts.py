"""What differs from one host to the next: its Python, its kernel's rules and its frameworks' needs."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from sessions.engine.errors import Refused
from sessions.engine.sandbox import require_protection, resources, selection
from sessions.engine.sandbox.backends import seatbelt
from sessions.engine.sandbox.backends.remedies import NOT_INSTALLED, remedy
from sessions.engine.sandbox.backends.supervised import Supervised
from sessions.engine.sandbox.environment import environment
from tests.conftest import give_up
from tests.sessions.engine.checkout.projects import make_spec, write
from tests.sessions.engine.sandbox.backends import confined

PYTHON = f"{shlex.quote(sys._base_executable)} -IS"
REPOSITORY = Path(__file__).parents[4]
linux = pytest.mark.skipif(sys.platform != "linux", reason="Linux alone has these")


def on(*backends):
    return pytest.mark.parametrize("backend", backends, indirect=True)


def program(folder, monkeypatch, name, script):
    (write(folder, {name: f"#!/bin/sh\n{script}"}) / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")


@pytest.fixture(autouse=True)
def python_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{sys.base_prefix}/bin", prepend=":")


@pytest.mark.outside
def test_the_sandbox_works_on_conda_forges_python():
    """It is built for old systems, so it lacks calls such as `os.memfd_create`."""
    python = REPOSITORY / ".tools/conda-python/bin/python"
    if not python.exists():
        give_up("needs conda-forge's Python, which .ci/install-hosts installs")
    packages = os.pathsep.join([str(REPOSITORY), *(path for path in sys.path if path.endswith("-packages"))])
    script = """
from sessions.engine.sandbox.selection import candidates
print([(one.name, one.fault) for one in candidates()])
"""
    said = subprocess.check_output(
        [python, "-c", script], env=os.environ | {"PYTHONPATH": packages}, text=True
    )
    assert said.strip() == str([(one.name, one.fault) for one in selection.candidates()])
    assert "('bubblewrap', '')" in said


@on("none")
def test_the_settings_of_frameworks_are_passed_on_and_their_secrets_are_not(bench, monkeypatch):
    passed = [
        *("NCCL_P2P_DISABLE", "PYTORCH_CUDA_ALLOC_CONF", "CUBLAS_WORKSPACE_CONFIG", "XLA_FLAGS", "HF_HOME"),
        *(
            "HSA_OVERRIDE_GFX_VERSION",
            "TORCHDYNAMO_DISABLE",
            "TORCH_LOGS",
            "TRITON_PTXAS_PATH",
            "TF_XLA_FLAGS",
            "PROMPTFOO_DISABLE_TELEMETRY",
        ),
        *("NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "GOMAXPROCS", "MALLOC_ARENA_MAX"),
    ]
    kept_back = ["HF_TOKEN", "NVIDIA_API_KEY", "TORCH_HUB_TOKEN", "TRITON_PASSWORD", "TF_VAR_db"]
    for name in passed + kept_back:
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("TORCHINDUCTOR_REDIS_URL", "redis://me:hunter22@cache")
    given = environment(bench.start().snapshot, bench.spec.evaluator)
    assert [name for name in [*passed, *kept_back, "TORCHINDUCTOR_REDIS_URL"] if name in given] == passed


@on("none")
def test_hugging_face_is_told_when_a_run_has_no_network(bench, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    snapshot, offline = bench.start().snapshot, bench.spec.evaluator
    assert environment(snapshot, offline)["HF_HUB_OFFLINE"] == "1"
    assert "HF_HUB_OFFLINE" not in environment(snapshot, offline.model_copy(update={"network": True}))


@linux
@confined
@pytest.mark.parametrize("network", [False, True])
def test_a_run_names_its_threads_and_opens_terminals_of_its_own_only(bench, network):
    script = """
import os, sys
with open(f"/proc/self/task/{os.getpid()}/comm", "w") as name:
    name.write("cuda")
print(open("/proc/self/comm").read().strip(), os.listdir("/dev/pts"), os.isatty(os.openpty()[1]))
try:
    open("/proc/sys/kernel/core_pattern", "r+")
except OSError:
    print("settings closed")
"""
    users_own = os.openpty()
    try:
        said = bench.start({"use.py": script}, network=network).prints(f"{PYTHON} use.py")
    finally:
        for handle in users_own:
            os.close(handle)
    assert said == "cuda ['ptmx'] True\nsettings closed"


@linux
@confined
def test_shared_memory_holds_nothing_of_the_host_or_of_an_earlier_run(bench):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as hosts:
        left = Path(f"{hosts}-left")
        assert bench.start().prints(f"ls -A /dev/shm; echo 1 > {left}; cat {left}") == "1"
        assert bench.prints("ls -A /dev/shm") == ""
        assert not left.exists()


@linux
@confined
def test_a_readable_folder_in_shared_memory_can_still_be_read(bench):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as data:
        Path(data, "set").write_text("rows")
        assert bench.start(readable=[data]).prints(f"cat {data}/set") == "rows"


@linux
@on("bubblewrap", "landlock")
@pytest.mark.skipif(Path("/dev/nvidia-uvm").exists(), reason="this host has the device already")
def test_the_device_that_cuda_makes_on_demand_is_made_before_the_first_run(bench, tmp_path, monkeypatch):
    program(tmp_path / "tools", monkeypatch, "nvidia-modprobe", f'echo "$@" > {tmp_path}/tools/asked')
    assert bench.start().prints(f"cat {tmp_path}/tools/asked") == "-u -c=0"


@on("none")
def test_a_long_temporary_folder_leaves_room_for_a_sockets_name(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(write(tmp_path / ("long" * 20), {"kept": ""})))
    listen = "from multiprocessing.connection import Listener\nprint(Listener().address)"
    address = bench.start({"listen.py": listen}).prints(f"{PYTHON} listen.py")
    assert len(address) < 104
    bench.sandbox.close()
    assert not Path(address).parents[2].exists()


@on("none")
def test_the_limit_on_memory_holds_where_there_is_no_proc_to_read(bench, monkeypatch):
    monkeypatch.setattr(resources, "_sizes", lambda *_: {})
    hog = f"{PYTHON} -c 'import time; held = b\"x\" * (80 << 20); time.sleep(50)'"
    assert "was ended for using too much memory" in bench.start(memory_mb=40).run(hog).error


@on("none")
def test_on_macos_a_run_gets_its_own_part_of_the_users_folders(bench, tmp_path, monkeypatch):
    """The profile is only read here. Nothing can run it but macOS."""
    monkeypatch.setattr(os, "confstr", lambda number: f"{tmp_path}/{number}/")
    bench.start().run("true")
    (policy,) = bench.sandbox._policies.values()
    backend = Supervised("sandbox-exec", policy, write(tmp_path / "x", {"kept": ""}))
    backend.close()
    text = backend._confinement("sandbox-exec")["command"][2]
    assert backend._variables["DIRHELPER_USER_DIR_SUFFIX"] == "autoresearch-x"
    assert [line for line in text.splitlines() if "/6553" in line] == [
        f'(allow file-read* file-read-data file-write* network* (subpath "{folder}"))'
        for folder in seatbelt.user_folders("autoresearch-x")
    ]
    assert text.count("(") == text.count(")")
    assert "SecurityServer" not in text


APPARMOR = {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}
GVISOR = {"proc/version": "Linux version 4.4.0 #1 SMP Sun Jan 10 15:06:54 PST 2016"}


@pytest.mark.parametrize(
    ("protection", "reason", "host", "fix"),
    [
        ("bubblewrap", NOT_INSTALLED, APPARMOR, "apt install bubblewrap"),
        ("bubblewrap", "bwrap: setting up uid map: Permission denied", APPARMOR, "/etc/apparmor.d/bwrap"),
        ("bubblewrap", "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", APPARMOR, "AppArmor"),
        (
            "bubblewrap",
            "bwrap: No permissions to create new namespace",
            {".dockerenv": "", **APPARMOR},
            "seccomp=",
        ),
        (
            "bubblewrap",
            "bwrap: ENOSPC",
            {"proc/sys/user/max_user_namespaces": "0\n"},
            "user.max_user_namespaces=",
        ),
        ("bubblewrap", "bwrap: Unknown option --overlay-src", APPARMOR, "0.11"),
        ("bubblewrap", "bwrap: loopback: Failed RTM_NEWADDR: No child processes", GVISOR, "gVisor"),
        ("landlock", "[Errno 38] Function not implemented", GVISOR, "gVisor"),
        ("landlock", "[Errno 38] Function not implemented", {}, "Linux 5.13"),
        ("landlock", "[Errno 1] Operation not permitted", {".dockerenv": ""}, "container engine"),
        ("landlock", "[Errno 95] Operation not supported", {}, "lsm="),
    ],
)
def test_a_failed_probe_is_given_the_fix_that_fits_the_host(protection, reason, host, fix, tmp_path):
    assert fix in remedy(protection, reason, write(tmp_path, host))


def test_a_fault_that_has_another_cause_is_not_blamed_on_apparmor(tmp_path):
    assert remedy("bubblewrap", "No space left on device", write(tmp_path, APPARMOR)) == ""


@linux
def test_where_no_sandbox_works_the_refusal_gives_each_probes_own_reason(tmp_path, monkeypatch):
    program(tmp_path, monkeypatch, "bwrap", "echo bwrap: setting up uid map: Permission denied >&2; exit 1")
    monkeypatch.setenv("AUTORESEARCH_SANDBOX", "auto")
    without_landlock = selection.candidates()[:2]
    monkeypatch.setattr(selection, "candidates", lambda: without_landlock)
    with pytest.raises(
        Refused, match=r"Bubblewrap: bwrap: setting up uid map: Permission denied\. \w"
    ) as refusal:
        require_protection(make_spec(modifier={"strategy": "external"}))
    assert "Install" not in str(refusal.value)
