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
