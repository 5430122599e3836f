"""Test hosts: network namespaces on a private bridge, whose cables can be pulled."""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

_CLONE_NEWNET = 0x40000000


def missing():
    if not shutil.which("ip") or os.geteuid() != 0:
        return "network namespaces need root and `ip`, from iproute2"
    return None


def ip(*arguments, check=True):
    subprocess.run(["ip", *arguments], check=check, capture_output=True)


class Hosts:
    """This machine is at `gateway`. The addresses are from the range kept for network tests."""

    def __init__(self, names):
        self._tag, self._net = f"wl{os.getpid()}", f"198.18.{os.getpid() % 256}"
        self._numbers = {name: number for number, name in enumerate(names, 2)}
        self.gateway = f"{self._net}.1"

    def __enter__(self):
        ip("link", "add", self._tag, "type", "bridge")
        try:
            ip("address", "add", f"{self.gateway}/24", "dev", self._tag)
            ip("link", "set", self._tag, "up")
            for name, number in self._numbers.items():
                host = self._host(name)
                ip("netns", "add", host)
                ip("link", "add", host, "type", "veth", "peer", "name", "eth0", "netns", host)
                ip("link", "set", host, "master", self._tag, "up")
                ip("-n", host, "address", "add", f"{self._net}.{number}/24", "dev", "eth0")
                for device in ("eth0", "lo"):
                    ip("-n", host, "link", "set", device, "up")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in self._numbers:
            ip("link", "delete", self._host(name), check=False)
            ip("netns", "delete", self._host(name), check=False)
        ip("link", "delete", self._tag, check=False)

    def prefix(self, name):
        return ["ip", "netns", "exec", self._host(name)]

    def enter(self, name):
        """Move the calling thread there."""
        with Path("/run/netns", self._host(name)).open() as host:
            assert ctypes.CDLL(None).setns(host.fileno(), _CLONE_NEWNET) == 0

    def cut(self, name):
        """Its packets vanish without a word to either side."""
        ip("link", "set", self._host(name), "nomaster")

    def mend(self, name):
        ip("link", "set", self._host(name), "master", self._tag)

    def _host(self, name):
        return f"{self._tag}-{self._numbers[name]}"
