import shutil
import subprocess
import time

import pytest


@pytest.fixture
def until():
    """Wait for something that another thread or process does."""

    def wait(condition):
        deadline = time.monotonic() + 60
        while not (value := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)
        return value

    return wait


@pytest.fixture
def hear():
    """`heard = hear(sc)`, and then `heard(kind)` gives the events of that class so far."""

    def listen(sc):
        events = []
        sc.addSparkListener(events.append)

        def heard(kind):
            sc._jobs.driver.status(lambda status: None)
            sc._jobs.driver.bus.flush()
            return [event for event in events if isinstance(event, kind)]

        return heard

    return listen


@pytest.fixture
def certificate(tmp_path):
    """The paths of a key, and of a certificate that is its own authority."""
    if shutil.which("openssl") is None:
        pytest.skip("it makes its certificate with openssl")
    key, cert = str(tmp_path / "key.pem"), str(tmp_path / "cert.pem")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    subprocess.run([*request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    return key, cert
