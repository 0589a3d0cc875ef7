"""Other people's clients against the running service and its description."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import openai
import pytest
from conftest import SMALL_MODEL
from service import ROOT, Service

# The package marks its completions route as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")
TOOLS = Path(sys.executable).parent
PROMPT = "We stayed at home,"


@pytest.fixture(scope="module")
def service():
    with Service(SMALL_MODEL, "--api-keys=open-sesame", "--path-prefix=/rst") as running:
        yield running


@pytest.fixture
def address(service):
    return f"http://127.0.0.1:{service.port}/rst"


def test_the_openai_package_completes_and_streams(address):
    client = openai.OpenAI(base_url=f"{address}/v1", api_key="open-sesame")
    fields = {"model": "any", "prompt": [PROMPT, "He ran,"], "n": 2, "seed": 3, "temperature": 0.7}
    fields["extra_body"] = {"relation": "contrast"}
    whole = client.completions.create(**fields)
    assert [choice.index for choice in whole.choices] == [0, 1, 2, 3]
    assert all(choice.finish_reason == "stop" for choice in whole.choices)
    assert whole.choices[0].parsed_as.startswith("Contrast")

    stream = client.completions.create(
        stream=True, stream_options={"include_usage": True}, **fields
    )
    *chunks, last = stream
    assert sorted((c.choices[0] for c in chunks), key=lambda choice: choice.index) == whole.choices
    assert last.usage == whole.usage
    echoed = client.completions.create(model="any", prompt=PROMPT, echo=True, max_tokens=2)
    assert echoed.choices[0].text.startswith(f"{PROMPT} ")
    assert echoed.choices[0].finish_reason == "length"


def test_the_openai_package_understands_the_errors(address):
    client = openai.OpenAI(base_url=f"{address}/v1", api_key="open-sesame")
    for field, value in [("top_p", 7), ("stop", "."), ("logprobs", 1)]:
        with pytest.raises(openai.BadRequestError) as refusal:
            client.completions.create(model="any", prompt=PROMPT, stream=True, **{field: value})
        assert refusal.value.param == field
    with pytest.raises(openai.AuthenticationError, match="Bearer"):
        client.with_options(api_key="wrong").completions.create(model="any", prompt=PROMPT)


def test_a_generated_client_works(address, tmp_path):
    generate = [TOOLS / "openapi-python-client", "generate", "--meta=none"]
    generate += [f"--url={address}/openapi.json", f"--output-path={tmp_path}/generated"]
    path = {"PATH": f"{TOOLS}:{os.defpath}"}
    log = subprocess.run(generate, check=True, env=os.environ | path, capture_output=True).stderr
    # This generator has no bodies of plain text, Markdown or CoNLL-U, which /parse takes too.
    causes = [b"WARNING", b"Unsupported content type text/plain", b"Missing schema"]
    assert [log.count(cause) for cause in causes] == [3, 1, 2]
    sys.path.insert(0, str(tmp_path))
    client = importlib.import_module("generated").AuthenticatedClient(address, "open-sesame")
    models = importlib.import_module("generated.models")

    def call(operation, body):
        return importlib.import_module(f"generated.api.text.{operation}").sync(
            client=client, body=body
        )

    reply = call("complete", models.CompleteRequest(prompt=PROMPT, relation="Cause_NS"))
    assert reply.choices[0].satisfied
    tree = call("parse", models.ParseRequest(text=PROMPT + reply.choices[0].text))
    assert tree.edus[0].text == PROMPT
    assert tree.nodes[0].sense and isinstance(tree.nodes[0].signals, list)
    plan = models.Plan(relation="joint", left=models.Plan(text=PROMPT), right=models.Plan())
    assert call("compose", models.ComposeRequest(plan=plan)).text.startswith(PROMPT)
    assert call("complete", models.CompleteRequest(prompt=PROMPT, top_k=0)).status == 422


def test_the_service_passes_schemathesis(address, tmp_path):
    command = [
        TOOLS / "schemathesis",
        f"--config-file={ROOT}/tests/deploy/schemathesis.toml",
        "run",
    ]
    command += [f"{address}/openapi.json", "--header=Authorization: Bearer open-sesame"]
    subprocess.run(command, check=True, cwd=tmp_path)
