"""Clients that think, and then queue for a server. Prints the seconds that they took.

    python clients.py CLIENTS SERVERS fixed|random

Thinking and service are sleeps, so that many clients keep their timing on few cores.
"""

import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

ROUNDS, THINK, SERVICE = 10, 0.100, 0.010
clients, servers, fixed = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "fixed"


def spend(mean):
    time.sleep(mean if fixed else random.expovariate(1 / mean))


def client(server):
    for _ in range(ROUNDS):
        spend(THINK)
        server.submit(spend, SERVICE).result()


with ThreadPoolExecutor(servers) as server:  # it serves in order of arrival
    threads = [threading.Thread(target=client, args=(server,)) for _ in range(clients)]
    start = time.perf_counter()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print(time.perf_counter() - start)
