"""Real builds. They need `cofferdam` on PATH, an engine, and a base image named by $BASE."""

import json
import os
import subprocess
import unittest
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

from cofferdam_image import (
    FeatureImageBuildError,
    FinalImage,
    LocalFeature,
    build_feature_image,
)

BASE = os.environ["BASE"]
FINAL = FinalImage(user="nobody", workdir="/workspace", image_repository="localhost/vibesys-test")


def engine(*args):
    return subprocess.check_output([os.environ.get("COFFERDAM_ENGINE", "docker"), *args], text=True)


class BuildFeatureImage(unittest.TestCase):
    def feature(self, script, options=None, **metadata):
        folder = Path(self.enterContext(TemporaryDirectory(suffix=", and more")), "sample")
        folder.mkdir()
        metadata |= {"id": "sample", "options": {"text": {"type": "string", "default": ""}}}
        (folder / "devcontainer-feature.json").write_text(json.dumps(metadata))
        (folder / "install.sh").write_text(f"#!/bin/sh\n{script} # {uuid.uuid4()}\n")
        return LocalFeature(folder, options or {})

    def failure(self, feature, base=BASE, timeout=600):
        with self.assertRaises(FeatureImageBuildError) as caught:
            build_feature_image(base, [feature], FINAL, timeout=timeout)
        return caught.exception

    def test_it_builds_once_and_tags_in_the_chosen_repository(self):
        text = 'a,"b" $(c)'
        features = [self.feature('echo "$TEXT" >/text', {"text": text})]
        progress = []
        images = [
            build_feature_image(BASE, features, FINAL, timeout=600, on_progress=lambda *step: progress.append(step))
            for _ in range(2)
        ]
        self.addCleanup(engine, "rmi", images[0].tag)
        self.assertEqual(images[0], images[1])
        self.assertEqual(progress, [(0, 1, "sample")])
        self.assertRegex(images[0].tag, "^localhost/vibesys-test:[0-9a-f]{32}$")
        self.assertRegex(images[0].image_id, "^sha256:[0-9a-f]{64}$")
        seen = engine("run", "--rm", "--network=none", images[0].tag, "sh", "-c", "cat /text; id -un; pwd")
        self.assertEqual(seen, f"{text}\nnobody\n/workspace\n")

    def test_each_failure_has_its_code(self):
        self.assertEqual(self.failure(self.feature("", privileged=True)).code, "strict_refusal")
        self.assertEqual(self.failure(self.feature(""), base="localhost/absent").code, "unknown_base")
        self.assertEqual(self.failure(self.feature("sleep 600"), timeout=0.5).code, "build_timeout")
        failed = self.failure(self.feature("echo why; false"))
        self.assertEqual((failed.code, failed.details["feature"]), ("install_failed", "sample"))
        self.assertIn("why", str(failed))
        self.assertIn("KEY=VALUE", str(self.failure(self.feature("", {"": "x"}))))
