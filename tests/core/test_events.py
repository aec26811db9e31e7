import threading

from colspark.core.events import ApplicationEnded, ListenerBus


def test_listeners_hear_events_in_order_despite_one_that_fails(caplog):
    bus, heard = ListenerBus(), []
    bus.add(lambda event: 1 / 0)
    bus.add(heard.append)
    for time in range(3):
        bus.post(ApplicationEnded(time))
    bus.stop()
    assert [event.time for event in heard] == [0, 1, 2]
    assert "failed on ApplicationEnded" in caplog.text


def test_slow_listener_does_not_hold_up_posting_and_hears_what_came_before_its_removal():
    bus, heard, go = ListenerBus(), [], threading.Event()

    def slow(event):
        go.wait()
        heard.append(event.time)

    bus.add(slow)
    bus.post(ApplicationEnded(1))
    bus.post(ApplicationEnded(2))
    bus.remove(slow)
    bus.post(ApplicationEnded(3))
    go.set()
    bus.flush()
    assert heard == [1, 2]
    bus.stop()
