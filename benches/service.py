"""A `rhetor serve` process on a free loopback port."""

import json
import re
import subprocess
import threading
import time
from collections.abc import Sequence
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parent.parent
BINARY = ROOT / "target/release/rhetor"


class Client:
    def __init__(self, port: int) -> None:
        self.port = port

    def send(self, path: str, body: dict[str, Any] | None = None) -> HTTPConnection:
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
        return connection

    def open(self, path: str, body: dict[str, Any] | None = None) -> HTTPResponse:
        return self.send(path, body).getresponse()

    def call(self, path: str, body: dict[str, Any] | None = None) -> str:
        response = self.open(path, body)
        answer = response.read().decode()
        if response.status != 200:
            raise RuntimeError(f"{response.status} {answer}")
        return answer

    def json(self, path: str, body: dict[str, Any] | None = None) -> Any:
        return json.loads(self.call(path, body))

    def seconds(self, path: str, body: dict[str, Any] | None = None) -> float:
        started = time.perf_counter()
        self.call(path, body)
        return time.perf_counter() - started


class Service(Client):
    def __init__(self, *flags: str, binary: Path = BINARY, port: int = 0) -> None:
        self.start([str(binary), "serve", f"--port={port}", *flags])

    def start(self, command: Sequence[str]) -> None:
        started = time.perf_counter()
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.log: list[str] = []
        for line in self.process.stderr or []:
            self.log.append(line)
            if ready := re.search(r"ready in .* at http://[\d.]+:(\d+)", line):
                self.port = int(ready[1])
                self.ready_seconds = time.perf_counter() - started
                threading.Thread(target=self.log.extend, args=[self.process.stderr]).start()
                return
        raise RuntimeError(f"rhetor did not start:\n{''.join(self.log)}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait()

    def megabytes(self, kind: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{kind}:")[1].split()[0]) * 1024 / 1e6

    def peak_megabytes(self) -> float:
        return self.megabytes("VmHWM")
