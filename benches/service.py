"""A `rhetor serve` process on a free loopback port."""

import json
import re
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parent.parent
BINARY = ROOT / "target/release/rhetor"


class Service:
    def __init__(self, *flags: str, binary: Path = BINARY) -> None:
        started = time.perf_counter()
        command = [str(binary), "serve", "--port=0", "--log=rhetor=info", *flags]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        log = ""
        for line in self.process.stderr or []:
            log += line
            if ready := re.search(r"ready in .* at http://[\d.]+:(\d+)", line):
                self.port = int(ready[1])
                self.ready_seconds = time.perf_counter() - started
                return
        raise RuntimeError(f"rhetor did not start:\n{log}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()

    def call(self, path: str, body: dict[str, Any] | None = None) -> str:
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
        response = connection.getresponse()
        answer = response.read().decode()
        if response.status != 200:
            raise RuntimeError(answer)
        return answer

    def json(self, path: str, body: dict[str, Any] | None = None) -> Any:
        return json.loads(self.call(path, body))

    def time_parse(self, text: str) -> float:
        started = time.perf_counter()
        self.call("/parse", {"text": text})
        return time.perf_counter() - started

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
