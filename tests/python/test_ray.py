"""The manual's example for Ray Data, on a cluster of this machine alone."""

import os
import subprocess
import sys

from huggingface_hub.constants import HF_HUB_CACHE
from test_package import EXAMPLES

START = "import ray; ray.init('local', num_cpus=2, include_dashboard=False)\n"


def test_workers_parse_a_dataset_and_a_bad_row_fails_alone(tmp_path):
    # Without this file Ray asks the clouds' metadata addresses where it runs, even with no statistics.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    local = {
        "HOME": str(tmp_path),
        "HF_HUB_CACHE": HF_HUB_CACHE,
        "RAY_USAGE_STATS_ENABLED": "0",
        # It then takes the loopback address, and looks for no other.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    command = [sys.executable, "-c", START + EXAMPLES[1]]
    printed = subprocess.check_output(
        command, env=os.environ | local, cwd=tmp_path, text=True, timeout=300
    )
    assert 'relname="Cause">because it snowed.</segment>' in printed
    assert "{'text': ' ', 'rs3': ''}" in printed
