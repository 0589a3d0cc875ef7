"""What can be checked of the images and manifests without a Docker engine or a cluster."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from conftest import SMALL_MODEL
from service import BINARY, ROOT, Service


def run(*command):
    return subprocess.run(command, check=True, cwd=ROOT, stdout=subprocess.PIPE, text=True).stdout


def test_the_dockerfile_passes_its_linter():
    assert run("hadolint", "Dockerfile") == ""


def test_compose_reads_its_file():
    config = yaml.safe_load(run("docker-compose", "--file=docker/compose.yaml", "config"))
    assert config["services"].keys() == {"pull", "rhetor-1", "rhetor-2", "gateway"}


@pytest.mark.parametrize(("variant", "image"), [("cpu", "rhetor:cpu"), ("gpu", "rhetor:cuda")])
def test_the_manifests_fit_the_kubernetes_schemas(variant, image):
    objects = list(yaml.safe_load_all(run("kustomize", "build", f"docker/kubernetes/{variant}")))
    for one in objects:
        kubernetes_validate.validate(one, "1.33", strict=True)
    (deployment,) = (one for one in objects if one["kind"] == "Deployment")
    assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == image


class Image:
    """Stages of the Dockerfile, carried out in a fresh Debian root."""

    def __init__(self, root):
        self.root, self.user, self.settings = root, "0:0", {}
        self.variables = ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]
        run("debootstrap", "--variant=minbase", "bookworm", root)
        # The image must reach the hub the way that this machine does.
        self.variables += [
            f"{name}={os.environ[name]}" for name in os.environ if name.startswith("HF_")
        ]
        shutil.copy("/etc/hosts", root / "etc")
        if (own := Path("/usr/local/share/ca-certificates")).exists():
            shutil.copytree(own, root / own.relative_to("/"), dirs_exist_ok=True)

    def command(self, *words):
        return [
            "chroot",
            f"--userspec={self.user}",
            self.root,
            "env",
            "-i",
            *self.variables,
            *words,
        ]

    def build(self, stage):
        lines = (ROOT / "Dockerfile").read_text().split(f" AS {stage}\n")[1].split("\n\n")[0]
        for instruction, rest in (line.split(" ", 1) for line in lines.splitlines()):
            if instruction == "COPY":
                *sources, folder = rest.split()
                (self.root / folder[1:]).mkdir(parents=True, exist_ok=True)
                for source in [BINARY] if "--from" in rest else sources:
                    shutil.copy(ROOT / source, self.root / folder[1:])
            elif instruction == "RUN":
                run(*self.command("sh", "-c", rest))
            elif instruction == "ENV":
                self.variables += shlex.split(rest)
            elif instruction == "USER":
                self.user = rest
            else:
                self.settings[instruction] = (
                    json.loads(rest[rest.find("[") :]) if "[" in rest else rest
                )


@pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root")
def test_the_offline_image_serves_as_its_own_user(tmp_path):
    image = Image(tmp_path / "root")
    image.variables += [f"RHETOR_MODEL={SMALL_MODEL.removeprefix('--model=')}"]
    image.build("runtime")
    image.build("offline")
    service = Service.__new__(Service)
    start = [*image.settings["ENTRYPOINT"], *image.settings["CMD"]]
    service.start(image.command("RHETOR_HOST=127.0.0.1", "RHETOR_PORT=0", *start))
    health = image.command(f"RHETOR_PORT={service.port}", *image.settings["HEALTHCHECK"])
    with service:
        assert "Uid:\t10001" in Path(f"/proc/{service.process.pid}/status").read_text()
        assert json.loads(run(*health)) == {"status": "ok"}
        reply = service.json("/complete", {"prompt": "We stayed at home,", "relation": "cause"})
        assert reply["choices"][0]["satisfied"]
        assert all(json.loads(line)["level"] for line in service.log)
    assert service.process.returncode == 0
    assert subprocess.run(health, check=False).returncode != 0
    shutil.rmtree(image.root)
