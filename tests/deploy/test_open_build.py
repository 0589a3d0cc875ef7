"""The build for commercial use, which `.ci/run` leaves in target/open."""

import subprocess

import pytest
from conftest import SMALL_MODEL
from service import BINARY, ROOT, Service

OPEN_BINARY = ROOT / "target/open/rhetor"
ALLOWED = {"open.safetensors", "open.openings.json", "ranker.safetensors", "en.punct", "es.punct"}


def embedded(binary):
    content = binary.read_bytes()
    files = (path for path in (ROOT / "weights").iterdir() if path.suffix != ".md")
    return {path.name for path in files if path.read_bytes() in content}


def test_it_holds_only_weights_that_allow_commercial_use():
    assert embedded(OPEN_BINARY) == ALLOWED
    assert embedded(BINARY) > ALLOWED | {"parser.safetensors"}


def test_it_parses_and_completes_and_says_what_it_lacks():
    service = Service.__new__(Service)
    service.start([OPEN_BINARY, "serve", "--port=0", SMALL_MODEL])
    with service:
        assert service.json("/info")["parser"] == "open"
        (node,) = service.json("/parse", {"text": "We stayed in, because it snowed."})["nodes"]
        assert (node["sense"], node["signals"]) == ("causal-cause", [{"start": 14, "end": 21}])
        reply = service.json("/complete", {"prompt": "We stayed at home,", "relation": "cause"})
        assert reply["choices"][0]["satisfied"]
        with pytest.raises(RuntimeError, match="422 .* no dependency parser"):
            service.json("/punctuation/restore", {"language": "en", "text": "we stayed in"})
    command = [OPEN_BINARY, "parse", "--parser=bundled", "--text=Hello"]
    assert b"--parser open" in subprocess.run(command, capture_output=True, check=False).stderr
