import io
import json
import subprocess

import numpy as np
import pytest
from PIL import Image

from harness import BIN_DIR, environment


@pytest.fixture
def load():
    """Runs driver.cpp, and returns the pixels. Its refusals are raised as ValueError."""

    def load(url, env=None, **request):
        done = subprocess.run(
            [BIN_DIR / "media_driver"],
            input=json.dumps({"url": url, **request}, default=str).encode(),
            env=environment(env),
            capture_output=True,
            timeout=120,
        )
        if done.returncode == 2:
            raise ValueError(done.stderr.decode())
        assert done.returncode == 0, done.stderr
        return np.array(Image.open(io.BytesIO(done.stdout)), int)

    return load
