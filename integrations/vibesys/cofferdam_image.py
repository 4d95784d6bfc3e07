"""VibeSys's `build_feature_image`, over `cofferdam build --json`."""

import json
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any


@dataclass(frozen=True)
class LocalFeature:
    directory: Path
    options: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class FinalImage:
    user: str
    workdir: str
    image_repository: str
    cache_from: tuple[str, ...] = ()


@dataclass(frozen=True)
class FeatureImage:
    tag: str
    image_id: str


class FeatureImageBuildError(RuntimeError):
    """`code` is stable. `details` is cofferdam's whole error, with `step` and `output` after a timeout."""

    def __init__(self, details: Mapping[str, Any]) -> None:
        super().__init__(details["message"])
        self.code: str = details["code"]
        self.details = details


def build_feature_image(
    base_image: str,
    features: Sequence[LocalFeature],
    final: FinalImage,
    *,
    timeout: float,
    on_progress: Callable[[int, int, str], None] = lambda done, total, label: None,
) -> FeatureImage:
    """Install `features` on `base_image` in the order given, unless that image exists."""
    if timeout <= 0:
        raise ValueError("the timeout must be positive")
    argv = ["cofferdam", "build", "--json", "--strict", "--no-config"]
    argv += [f"--base={base_image}", f"--timeout={ceil(timeout)}"]
    argv += [f"--user={final.user}", f"--workdir={final.workdir}", f"--repository={final.image_repository}"]
    argv += [f"--cache-from={image}" for image in final.cache_from]
    for feature in features:
        fields = [str(feature.directory.absolute()), *(f"{key}={value}" for key, value in feature.options.items())]
        argv.append("--feature=" + ",".join('"' + text.replace('"', '""') + '"' for text in fields))
    answer = _run(argv, on_progress)
    if "error" in answer:
        raise FeatureImageBuildError(answer["error"])
    return FeatureImage(tag=answer["tag"], image_id=answer["image_id"])


def _run(argv: list[str], on_progress: Callable[[int, int, str], None]) -> Any:
    with TemporaryFile() as stdout:
        try:
            process = subprocess.Popen(argv, stdout=stdout, stderr=subprocess.PIPE)
        except FileNotFoundError as error:
            raise FeatureImageBuildError({"code": "not_installed", "message": str(error)}) from error
        said = b""
        with process:
            try:
                for line in process.stderr or ():
                    if not line.startswith(b"{"):
                        said += line
                    elif (event := json.loads(line))["event"] == "installing":
                        on_progress(event["number"] - 1, event["total"], event["feature"])
            except BaseException:
                process.terminate()
                raise
        stdout.seek(0)
        return json.loads(stdout.read() or "null") or {"error": {"code": "no_answer", "message": said.decode()}}
