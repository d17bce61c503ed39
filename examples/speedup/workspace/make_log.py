"""Make up a web server's log: python3 make_log.py REQUESTS [SEED] > sample.log

The grader's logs come from this same code, with seeds of its own.
"""

import random
import string
import sys
from datetime import datetime, timedelta, timezone
from ipaddress import IPv4Address, IPv4Network
from itertools import accumulate

ZONES = [timezone(timedelta(minutes=minutes)) for minutes in (0, 60, 330, -300, -480)]


def word(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 8)))


def make_routes(rng):
    sections = [word(rng) for _ in range(8)]
    pages = [f"/{rng.choice(sections)}/{word(rng)}" for _ in range(40)]
    endings = ["", "/{id}", "/{id}/" + word(rng), "/{id}/{name}", "/{name}"]
    stems = [f"/api/{word(rng)}" for _ in range(8)]
    routes = list(dict.fromkeys(pages + [stem + end for stem in stems for end in endings]))
    rng.shuffle(routes)
    return routes


def make_networks(rng):
    networks = []
    for _ in range(150):
        address, length = rng.getrandbits(32), rng.randint(8, 16)
        if networks and rng.random() < 0.6:
            outer = rng.choice(networks)
            address = int(outer[rng.randrange(outer.num_addresses)])
            length = min(outer.prefixlen + rng.randint(1, 6), 28)
        networks.append(IPv4Network((address, length), strict=False))
    return list(dict.fromkeys(networks))


def make_client(rng, networks):
    if rng.random() < 0.1:
        return str(IPv4Address(rng.getrandbits(32)))
    network = rng.choice(networks)
    return str(network[rng.randrange(network.num_addresses)])


def make_target(rng, route):
    path = route.format(id=rng.randrange(100_000), name=word(rng))
    if rng.random() < 0.04:
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(1, len(path))
            typed = rng.choice(["", rng.choice(string.ascii_lowercase)])
            path = path[:at] + typed + path[at + rng.randint(0, 1) :]
    return path + rng.choices(["", "/", f"?q={word(rng)}", f"/?next={route}"], [14, 2, 3, 1])[0]


def popularity(items):
    return list(accumulate(1 / rank for rank in range(1, len(items) + 1)))


def make_log(requests, seed=None):
    rng = random.Random(seed)
    routes, networks = make_routes(rng), make_networks(rng)
    owners = [word(rng) for _ in range(30)]
    clients = [make_client(rng, networks) for _ in range(requests // 20 + 1)]
    route_weights, client_weights = popularity(routes), popularity(clients)
    start = rng.randrange(1_600_000_000, 2_000_000_000)

    lines = []
    while len(lines) < requests:
        client = rng.choices(clients, cum_weights=client_weights)[0]
        second, pace = start + rng.randrange(3 * 86_400), rng.choice([3, 30, 900])
        for route in rng.choices(routes, cum_weights=route_weights, k=rng.randint(1, 15)):
            second += int(rng.expovariate(1 / pace))
            stamp = datetime.fromtimestamp(second, rng.choice(ZONES)).isoformat()
            status = rng.choices([200, 304, 403, 500, 503], [85, 9, 3, 2, 1])[0]
            size = "-" if status == 304 else int(rng.lognormvariate(8, 1.5))
            millis = int(rng.lognormvariate(4, 1))
            target = make_target(rng, route)
            lines.append(f'{client} [{stamp}] "GET {target}" {status} {size} {millis}ms')
    rng.shuffle(lines)  # as if merged from many machines

    header = [f"route {route}" for route in routes]
    header += [f"network {network} {rng.choice(owners)}" for network in networks]
    return "\n".join(header + lines[:requests]) + "\n"


if __name__ == "__main__":
    sys.stdout.write(make_log(*map(int, sys.argv[1:])))
