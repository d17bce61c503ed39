"""Summarise a web server's log: python3 report.py sample.log"""

import ipaddress
import re
import sys
from dataclasses import dataclass
from datetime import datetime, timedelta

SESSION_GAP = timedelta(minutes=30)
BURST_WINDOW = timedelta(seconds=60)
MAX_TYPOS = 2
TOP = 10


@dataclass
class Request:
    client: str
    time: datetime
    path: str
    route: str | None
    owner: str
    status: int
    size: int
    millis: int


def find_route(path, routes):
    """The first route that matches, or None."""
    for route in routes:
        pattern = re.escape(route).replace(r"\{id\}", "[0-9]+").replace(r"\{name\}", "[a-z]+")
        if re.fullmatch(pattern, path):
            return route
    return None


def find_owner(client, networks):
    """The owner of the narrowest network that holds the client."""
    matches = []
    for block, owner in networks:
        network = ipaddress.ip_network(block)
        if ipaddress.ip_address(client) in network:
            matches.append((network.prefixlen, owner))
    return max(matches)[1] if matches else "(unknown)"


def parse_request(line, routes, networks):
    match = re.fullmatch(r'(\S+) \[(.*)\] "GET (.*)" (\d+) (\S+) (\d+)ms', line)
    client, stamp, target, status, size, millis = match.groups()
    path = target.split("?")[0].rstrip("/")
    return Request(
        client=client,
        time=datetime.strptime(stamp, "%Y-%m-%dT%H:%M:%S%z"),
        path=path,
        route=find_route(path, routes),
        owner=find_owner(client, networks),
        status=int(status),
        size=0 if size == "-" else int(size),
        millis=int(millis),
    )


def read_log(filename):
    routes, networks, requests = [], [], []
    with open(filename) as log:
        for line in log:
            words = line.split()
            if words[0] == "route":
                routes.append(words[1])
            elif words[0] == "network":
                networks.append((words[1], words[2]))
            else:
                requests.append(parse_request(line.strip(), routes, networks))
    return routes, requests


def group(requests, field):
    keys = {getattr(request, field) for request in requests} - {None}
    return {key: [r for r in requests if getattr(r, field) == key] for key in sorted(keys)}


def tally(items):
    return {item: items.count(item) for item in items}


def top(counts):
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:TOP]


def percentile(values, percent):
    return sorted(values)[(len(values) - 1) * percent // 100]


def edit_distance(first, second):
    table = [[i + j for j in range(len(second) + 1)] for i in range(len(first) + 1)]
    for i in range(1, len(first) + 1):
        for j in range(1, len(second) + 1):
            table[i][j] = min(
                table[i - 1][j] + 1,
                table[i][j - 1] + 1,
                table[i - 1][j - 1] + (first[i - 1] != second[j - 1]),
            )
    return table[-1][-1]


def report_routes(requests):
    for route, hits in group(requests, "route").items():
        errors = len([hit for hit in hits if hit.status >= 500])
        p50, p95, p99 = (percentile([hit.millis for hit in hits], p) for p in (50, 95, 99))
        print(f"route {route} hits={len(hits)} errors={errors} p50={p50} p95={p95} p99={p99}")


def report_owners(requests):
    for owner, hits in group(requests, "owner").items():
        clients, size = len(group(hits, "client")), sum(hit.size for hit in hits)
        print(f"owner {owner} clients={clients} bytes={size}")


def report_sessions(requests):
    sessions = []
    for hits in group(requests, "client").values():
        previous = None
        for hit in sorted(hits, key=lambda hit: hit.time):
            if previous is None or hit.time - previous.time > SESSION_GAP:
                sessions.append([])
            sessions[-1].append(hit)
            previous = hit
    seconds = sum(int((hits[-1].time - hits[0].time).total_seconds()) for hits in sessions)
    print(f"sessions {len(sessions)} seconds={seconds}")

    journeys = []
    for hits in sessions:
        steps = [hit.route for hit in hits if hit.route]
        journeys += [" > ".join(steps[i : i + 3]) for i in range(len(steps) - 2)]
    for journey, count in top(tally(journeys)):
        print(f"journey {journey} times={count}")


def report_bursts(requests):
    peaks = {}
    for client, hits in group(requests, "client").items():
        peaks[client] = max(
            len([hit for hit in hits if first.time <= hit.time < first.time + BURST_WINDOW])
            for first in hits
        )
    for client, peak in top(peaks):
        print(f"burst {client} peak={peak}")


def report_typos(requests, routes):
    meant = []
    for request in requests:
        if request.route is None:
            fixed = [route for route in routes if "{" not in route]
            distance, route = min((edit_distance(request.path, route), route) for route in fixed)
            if distance <= MAX_TYPOS:
                meant.append(route)
    for route, count in sorted(tally(meant).items()):
        print(f"mistyped {route} times={count}")


def main():
    routes, requests = read_log(sys.argv[1])
    report_routes(requests)
    report_owners(requests)
    report_sessions(requests)
    report_bursts(requests)
    report_typos(requests, routes)


if __name__ == "__main__":
    main()
