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


def reachable_at(bound: str) -> list[str]:
    """The addresses of a socket that is bound to this one."""
    address = ipaddress.ip_address(bound)
    if not address.is_unspecified:
        return [bound]
    listed = (each.ip for adapter in ifaddr.get_adapters() for each in adapter.ips)
    own = [ipaddress.ip_address(each if isinstance(each, str) else each[0]) for each in listed]
    usable = [each for each in own if each.version == address.version and not each.is_link_local]
    return [str(each) for each in [each for each in usable if not each.is_loopback] or usable]


@contextlib.asynccontextmanager
async def announcing(name: str, listener: socket.socket) -> AsyncIterator[None]:
    """Only on the interfaces where it listens. With no name, it takes one that stays the same after a restart."""
    host, port = listener.getsockname()[:2]
    machine = "".join(each if each.isascii() and each.isalnum() else "-" for each in socket.gethostname()[:40])
    label, addresses = f"qtts-{machine}-{port}", reachable_at(host)
    name = name or label
    async with contextlib.AsyncExitStack() as held:
        try:
            service = zeroconf.ServiceInfo(
                _SERVICE_TYPE, f"{name}.{_SERVICE_TYPE}", port, parsed_addresses=addresses, server=f"{label}.local."
            )
            responder = await held.enter_async_context(AsyncZeroconf(interfaces=addresses))
            await responder.async_register_service(service)
        except zeroconf.NonUniqueNameException:
            raise qtts.OutputError(f"Another server is announced as {name}. Give --zeroconf another name.") from None
        except (OSError, RuntimeError, zeroconf.Error) as error:
            message = f"Cannot announce the server on {host}: {one_line(error)}. Leave out --zeroconf."
            raise qtts.OutputError(message) from error
        log.info("Announced as %s on %s", name, ", ".join(addresses))
        yield
