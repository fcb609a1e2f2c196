"""Browses for a server that announces itself. Run it in a network namespace of its own: it takes a model's folder."""

import fcntl
import socket
import struct
import sys

import zeroconf

from support.server import eventually, running

WYOMING = "_wyoming._tcp.local."
SET_FLAGS, UP_AND_RUNNING = 0x8914, 0x41  # SIOCSIFFLAGS; IFF_UP | IFF_RUNNING


def check(model):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as control:
        fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))
    seen, flags = [], ("-m", model, "--wyoming-port", 0)

    def note(name, state_change, **_):
        seen.append((name, state_change.name))

    with running(*flags), zeroconf.Zeroconf(interfaces=["127.0.0.1"]) as browser:
        zeroconf.ServiceBrowser(browser, WYOMING, handlers=[note])
        with running(*flags, "--zeroconf", "Küche") as announced:
            eventually(lambda: (f"Küche.{WYOMING}", "Added") in seen)
            found = browser.get_service_info(WYOMING, f"Küche.{WYOMING}")
            assert (found.parsed_addresses(), found.port) == (["127.0.0.1"], announced.wyoming_port)
            socket.create_connection(("127.0.0.1", found.port), 10).close()
        assert announced.process.returncode == 0
        eventually(lambda: (f"Küche.{WYOMING}", "Removed") in seen)
    assert {name for name, _ in seen} == {f"Küche.{WYOMING}"}  # the first server has no such flag


if __name__ == "__main__":
    check(sys.argv[1])
