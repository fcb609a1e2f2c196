"""Announcing the Wyoming port by multicast DNS, so that Home Assistant finds it."""

import contextlib
import ipaddress
import logging
import socket
from collections.abc import AsyncIterator

import ifaddr
import zeroconf
from zeroconf.asyncio import AsyncZeroconf

import qtts
from qtts.errors import one_line

log = logging.getLogger("qtts")
_SERVICE_TYPE = "_wyoming._tcp.local."
_MDNS_PORT = 5353
_OUTSIDE = {4: (socket.AF_INET, "224.0.0.251"), 6: (socket.AF_INET6, "2001:db8::1")}  # mDNS's group; an unused address


def _routed_address(version: int) -> str:
    """Connecting a UDP socket sends nothing: the system only looks up the route."""
    family, outside = _OUTSIDE[version]
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((outside, _MDNS_PORT))
        return str(probe.getsockname()[0])


def reachable_at(bound: str) -> str:
    """The one address to announce for a socket that is bound to this one. Home Assistant tries no second."""
    address = ipaddress.ip_address(bound)
    if not address.is_unspecified:
        return bound
    with contextlib.suppress(OSError):  # a network may have no gateway
        return _routed_address(address.version)
    listed = (each.ip for adapter in ifaddr.get_adapters() for each in adapter.ips)
    own = [ipaddress.ip_address(each if isinstance(each, str) else each[0]) for each in listed]
    usable = [each for each in own if each.version == address.version and not each.is_link_local]
    found = [str(each) for each in usable if not each.is_loopback] or list(map(str, usable))
    if len(found) != 1:
        raise qtts.OutputError(
            f"Cannot tell which address to announce, since none is routed: {', '.join(found)}. Choose one with --host."
        )
    return found[0]


@contextlib.asynccontextmanager
async def announcing(name: str, listener: socket.socket) -> AsyncIterator[None]:
    """Announce on one interface. With no name, it takes one that stays the same after a restart."""
    host, port = listener.getsockname()[:2]
    machine = "".join(each if each.isascii() and each.isalnum() else "-" for each in socket.gethostname()[:40])
    label, address = f"qtts-{machine}-{port}", reachable_at(host)
    name = name or label
    async with contextlib.AsyncExitStack() as held:
        try:
            service = zeroconf.ServiceInfo(
                _SERVICE_TYPE, f"{name}.{_SERVICE_TYPE}", port, parsed_addresses=[address], server=f"{label}.local."
            )
            responder = await held.enter_async_context(AsyncZeroconf(interfaces=[address]))
            await responder.async_register_service(service)
        except zeroconf.NonUniqueNameException:
            raise qtts.OutputError(f"Another server is announced as {name}. Give --zeroconf another name.") from None
        except (OSError, RuntimeError, zeroconf.Error) as error:
            message = f"Cannot announce the server on {host}: {one_line(error)}. Leave out --zeroconf."
            raise qtts.OutputError(message) from error
        log.info("Announced as %s on %s", name, address)
        yield
