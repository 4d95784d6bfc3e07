#!/usr/bin/env python3
"""record.py PROGRAM uses a cofferdam on a real Docker engine, and prints every file that results.

`Scratch::with_state` restores that text in another folder. ../src/state.rs describes its form.
"""

import base64
import hashlib
import json
import os
import re
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

BASE = "localhost/cofferdam-base:bookworm"
STATE = "home/.local/state/cofferdam"
CONFIG = ".devcontainer/devcontainer.json"
INSTALL = ".devcontainer/f/install.sh"
EDIT = f"sed -i s/old/new/ {INSTALL}"
PLAIN_FOLDERS = ["attached", "detached", "killed"]
PROFILE = """program = "sh"
feature = "./mine"
login = { args = ["-c", "echo made-up-token >~/.token"], file = "token", link = ".token" }
"""


class Scene:
    def __init__(self, program: str, root: Path) -> None:
        self.program, self.root = program, root
        self.env = {name: os.environ[name] for name in ["PATH", "DOCKER_HOST"] if name in os.environ}
        self.env |= {"HOME": str(root / "home"), "GIT_CONFIG_NOSYSTEM": "1", "COFFERDAM_ENGINE": "docker"}

    def write(self, path: str, text: str) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def call(self, folder: str, *argv: str) -> str:
        return subprocess.check_output(argv, cwd=self.root / folder, env=self.env, stdin=subprocess.DEVNULL, text=True)

    def cofferdam(self, folder: str, *args: str) -> str:
        return self.call(folder, self.program, *args)

    def configure(self, folder: str, more: dict[str, object]) -> None:
        self.write(f"{folder}/{CONFIG}", json.dumps({"image": BASE, "features": {"./f": {}}} | more) + "\n")
        self.write(f"{folder}/.devcontainer/f/devcontainer-feature.json", '{"id": "f"}\n')
        self.write(f"{folder}/{INSTALL}", "#!/bin/sh\necho old >/version\n")

    def crash(self, folder: str, script: str) -> None:
        """Runs `script` while the supervisor is frozen, and then kills the supervisor."""
        argv = [self.program, "run", "-c", f"echo; until rm go; do sleep 0.1; done 2>&-; {script}; touch done; cat"]
        here = self.root / folder
        with subprocess.Popen(argv, cwd=here, env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
            assert client.stdout and client.stdout.readline()
            rows = json.loads(self.cofferdam(folder, "ps", "--json"))["sandboxes"]
            [supervisor] = [row["pid"] for row in rows if row["pid"]]
            os.kill(supervisor, signal.SIGSTOP)
            self.call(folder, "sh", "-c", "touch go; until rm done; do sleep 0.1; done 2>&-")
            os.kill(supervisor, signal.SIGKILL)
            client.wait()


def play(scene: Scene) -> None:
    scene.write("home/.gitconfig", "[user]\nname = Test User\nemail = test@example.invalid\n")
    scene.write("home/.config/cofferdam/agents/mine.toml", PROFILE)
    scene.cofferdam("", "login", "--image", BASE, "mine")

    scene.write("main/README", "one\n")
    start = "git init -q --template= -b main; git add .; git commit -qm first; git worktree add -q -b task ../work"
    scene.call("main", "sh", "-ec", start + "; git branch hosts")
    scene.configure("work", {"remoteEnv": {"GRANTED": "${localEnv:ONE}"}})
    scene.cofferdam("work", "trust", "--all")
    scene.configure("work", {"remoteEnv": {"GRANTED": "${localEnv:ONE}", "WITHHELD": "${localEnv:TWO}"}})
    scene.cofferdam("work", "run", "-c", f"echo kept >~/note; git branch side; {EDIT}")
    scene.cofferdam("work", "trust", "--changes")
    scene.cofferdam("work", "net", "allow", "kept.test")

    for folder in PLAIN_FOLDERS:
        scene.configure(folder, {})
    scene.cofferdam("attached", "run", "-c", f"{EDIT}; exit 0")
    # A write on the host does not make the change the user's.
    scene.call("attached", "touch", INSTALL)
    scene.cofferdam("detached", "run", "--detach", "-c", f"{EDIT}; echo last words; exit 3")
    scene.cofferdam("detached", "wait")

    scene.crash("work", "echo two >README; git commit -qam unsynced; git branch -f side; git branch -f hosts")
    # Last, so that no later command closes its period.
    scene.crash("killed", EDIT)


def placeholders(scene: Scene) -> dict[str, str]:
    """What depends on the folder or the engine. A digest comes before its own prefix."""
    folders = ["work", *PLAIN_FOLDERS]
    found: dict[str, str] = {}
    for path in ["main/.git", "main/.git/worktrees/work", *folders, *(f"{folder}/{CONFIG}" for folder in folders)]:
        digest = hashlib.sha256(bytes(scene.root / path)).hexdigest()
        found |= {digest[:length]: f"<<sha256 {length} {path}>>" for length in [32, 12]}
    return found | {str(scene.root): "<<root>>", '"engine": "docker"': '"engine": "<<engine>>"'}


def dump(scene: Scene) -> str:
    periods = "".join(file.read_text() for file in (scene.root / STATE).glob("exposure-1/*"))
    moments = sorted({int(time) for time in re.findall(r'"(?:start|end)":(\d+)', periods)} - {2**63 - 1})
    # A moment goes before the files of the same clock tick, so that a period's own file can name it.
    entries = [(moment, "", f"=== moment {index}\n") for index, moment in enumerate(moments)]
    for path in scene.root.rglob("*"):
        name, found = str(path.relative_to(scene.root)), path.lstat()
        if name.startswith("home/.cache"):
            continue
        mode = f"{stat.S_IMODE(found.st_mode):o}"
        if path.is_symlink():
            entry = f"=== link {mode} {name}\n{path.readlink()}\n"
        elif path.is_file():
            data = path.read_bytes()
            if re.fullmatch(rb"[\t\n -~]*", data):
                entry = f"=== text {mode} {name}\n{data.decode()}\n"
            else:
                entry = f"=== base64 {mode} {name}\n{base64.b64encode(data).decode()}\n"
        elif path.is_dir() and (mode != "755" or not any(path.iterdir())):
            entry = f"=== folder {mode} {name}\n"
        else:
            continue
        entries.append((found.st_ctime_ns, name, entry))
    text = "".join(entry for _, _, entry in sorted(entries))
    text = re.sub(r'"(start|end)":(\d+)', lambda it: in_moments(it, moments), text)
    for value, placeholder in placeholders(scene).items():
        text = text.replace(value, placeholder)
    return re.sub(r"sha256:[0-9a-f]{64}", "<<image>>", text)


def in_moments(member: re.Match[str], moments: list[int]) -> str:
    time = int(member[2])
    return f'"{member[1]}":<<moment {moments.index(time)}>>' if time in moments else member[0]


def main() -> None:
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as folder:
        scene = Scene(os.path.abspath(sys.argv[1]), Path(folder).resolve())
        try:
            play(scene)
            sys.stdout.write(dump(scene))
        finally:
            scene.cofferdam("", "rm", "--all", "--force")


if __name__ == "__main__":
    main()
