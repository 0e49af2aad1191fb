"""Shorthand for the tests of a model that is split over ranks and hosts."""

import contextlib
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from api_client import complete
from harness import wait_until

# Some share their beginning, and the last repeats itself, which invites drafts.
PROMPTS = [
    [3 + (7 * i + seed) % 60 for i in range(length)] for seed, length in enumerate((1, 70, 33))
]
PROMPTS += [[*PROMPTS[1][:48], 5], [9, 10, 11] * 8]


def answer(server, prompt, **fields):
    """Sampled tokens, with the exact logprobs of them and of their rivals."""
    settings = {"temperature": 1, "seed": 1, "max_tokens": 10, "logprobs": 3, "ignore_eos": True}
    choice = complete(server, prompt, **settings | fields)
    return choice["text"], choice["logprobs"]


def answers_at_once(server, prompts=PROMPTS, **fields):
    with ThreadPoolExecutor(len(prompts)) as clients:
        return list(clients.map(lambda prompt: answer(server, prompt, **fields), prompts))


def rank_lines(server):
    """By rank: what the log of host 0 says about it."""
    server.wait_for_log("KV cache: ")
    return {int(rank): line for rank, line in re.findall(r"Rank (\d+): (.*)", server.log)}


def rank_processes(server):
    return [int(re.search(r"process (\d+)", line)[1]) for line in rank_lines(server).values()]


def is_running(process):
    """A process whose parent has gone stays listed until some other one reaps it."""
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_until_gone(processes):
    wait_until(lambda: not any(map(is_running, processes)), f"{processes} to end")


def descendants(process):
    found = subprocess.run(["pgrep", "--parent", str(process)], capture_output=True, text=True)
    children = list(map(int, found.stdout.split()))
    return children + [later for child in children for later in descendants(child)]


class Hosts:
    """Two network namespaces with a cable between them and no other way out.

    Where this process may not make namespaces, the hosts are two loopback addresses.
    """

    def __init__(self):
        self._holders = []
        self.are_apart = (
            subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0
        )
        if not self.are_apart:
            self.addresses, self.interface = ["127.0.0.2", "127.0.0.3"], "lo"
            return
        self.addresses, self.interface = ["192.0.2.1", "192.0.2.2"], "cable"
        for _ in range(2):
            hold = ["unshare", "--net", "sh", "-c", "echo && exec cat"]
            self._holders.append(
                subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            self._holders[-1].stdout.readline()
        self.run(
            0, f"ip link add name cable type veth peer name cable netns {self._holders[1].pid}"
        )
        for host, address in enumerate(self.addresses):
            self.run(host, "ip link set lo up")
            self.run(host, f"ip address add {address}/24 dev cable")
            self.run(host, "ip link set cable up")

    def wrapper(self, host):
        """Goes before a command that is to run on that host."""
        if not self.are_apart:
            return ()
        return ("nsenter", "--target", str(self._holders[host].pid), "--net")

    def run(self, host, command):
        words = [*self.wrapper(host), *command.split()]
        return subprocess.run(words, check=True, capture_output=True, text=True).stdout

    def close(self):
        for holder in self._holders:
            holder.communicate()


@contextlib.contextmanager
def two_hosts():
    with contextlib.closing(Hosts()) as hosts:
        yield hosts
