"""The Compose file's gateway, with its own flags and routes, before two replicas on loopback."""

import itertools
import os
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from conftest import SMALL_MODEL, eventually
from prompts import RELATIONS
from service import ROOT, Client, Service

SERVICES = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
DRAIN = SERVICES["rhetor-1"]["environment"]["RHETOR_DRAIN_DELAY"]


def replica(port=0):
    return Service(SMALL_MODEL, "--threads=1", f"--drain-delay={DRAIN}", port=port)


@pytest.fixture(scope="module")
def cluster():
    replicas = [replica(), replica()]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = [
        flag.replace("=:8080", f"=127.0.0.1:{port}").replace("/etc/traefik", f"{ROOT}/docker")
        for flag in SERVICES["gateway"]["command"]
    ]
    addresses = ",".join(f"http://127.0.0.1:{one.port}" for one in replicas)
    traefik = subprocess.Popen(["traefik", *flags], env=os.environ | {"REPLICAS": addresses})
    try:
        eventually(lambda: Client(port).call("/info"))
        yield Client(port), replicas
    finally:
        for process in [traefik, *(one.process for one in replicas)]:
            process.kill()


def test_a_stream_arrives_while_its_request_still_runs(cluster):
    gateway, replicas = cluster
    body = {"prompt": "We stayed at home,", "relation": RELATIONS, "n": 4, "stream": True}
    stream = gateway.open("/complete", body)
    assert stream.readline() == b"event: delta\n"
    assert any("rhetor_queue_requests 1\n" in one.call("/metrics") for one in replicas)
    assert stream.read().count(b"event: delta") == 4 * len(RELATIONS) - 1
    assert gateway.open("/metrics").status == 404


def test_a_rolling_restart_loses_no_request(cluster):
    gateway, replicas = cluster
    restarted = threading.Event()

    def keep_asking(relation):
        for count in itertools.count():
            body = {"prompt": f"We sold {count} tickets,", "relation": relation}
            assert '"choices"' in gateway.call("/complete", body | {"stream": count % 2 == 1})
            if restarted.is_set():
                return count

    def has_served(one):
        assert 'route="/complete",status="200"' in one.call("/metrics")

    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(keep_asking, name) for name in ["joint", "contrast"] * 2]
        try:
            for place, old in enumerate(replicas):
                time.sleep(1)
                assert old.stop() == 0
                replicas[place] = new = replica(old.port)
                eventually(lambda new=new: has_served(new))
        finally:
            restarted.set()
        assert all(caller.result() > 1 for caller in callers)
