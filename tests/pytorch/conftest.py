import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def python(tmp_path):
    """Runs Python in a scratch folder, after saving `source` there as script.py."""

    def run(*words, source="", status=0, **variables):
        (tmp_path / "script.py").write_text(textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, *words],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stderr
        return done

    return run
