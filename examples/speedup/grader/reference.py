"""The right report for a log, worked out apart from report.py and fast enough for large logs."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict, namedtuple
from datetime import datetime
from functools import cache
from ipaddress import IPv4Address, IPv4Network

Hit = namedtuple("Hit", "client second path route status size millis")


def report(log):
    rows = [line.split() for line in log.splitlines()]
    routes = [row[1] for row in rows if row[0] == "route"]
    networks = {IPv4Network(row[1]): row[2] for row in rows if row[0] == "network"}
    hits = sorted(parse(rows[len(routes) + len(networks) :], routes), key=lambda hit: hit.second)
    by_client = group(hits, lambda hit: hit.client)
    return [
        *route_lines(hits),
        *owner_lines(by_client, networks),
        *session_lines(by_client),
        *burst_lines(by_client),
        *typo_lines(hits, routes),
    ]


def parse(rows, routes):
    matcher = re.compile("|".join(f"({r.format(id='[0-9]+', name='[a-z]+')})" for r in routes))
    for client, stamp, _, target, status, size, millis in rows:
        second = int(datetime.fromisoformat(stamp[1:-1]).timestamp())
        path = target[:-1].partition("?")[0].rstrip("/")
        match = matcher.fullmatch(path)
        route = match and routes[match.lastindex - 1]
        size = int(size.replace("-", "0"))
        yield Hit(client, second, path, route, int(status), size, int(millis[:-2]))


def group(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(sorted(groups.items()))


def top_ten(counts):
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:10]


def route_lines(hits):
    for route, own in group((hit for hit in hits if hit.route), lambda hit: hit.route).items():
        millis = sorted(hit.millis for hit in own)
        spread = " ".join(f"p{p}={millis[(len(own) - 1) * p // 100]}" for p in (50, 95, 99))
        errors = sum(hit.status >= 500 for hit in own)
        yield f"route {route} hits={len(own)} errors={errors} {spread}"


def owner_lines(by_client, networks):
    narrow_first = sorted(networks, key=lambda network: -network.prefixlen)

    def owner_of(client):
        address = IPv4Address(client)
        return next((networks[each] for each in narrow_first if address in each), "(unknown)")

    for owner, clients in group(by_client, owner_of).items():
        size = sum(hit.size for client in clients for hit in by_client[client])
        yield f"owner {owner} clients={len(clients)} bytes={size}"


def session_lines(by_client):
    sessions, seconds, journeys = 0, 0, Counter()
    for hits in by_client.values():
        last = None
        for hit in hits:
            if last is None or hit.second - last > 1800:
                sessions, trail = sessions + 1, []
            else:
                seconds += hit.second - last
            last = hit.second
            if hit.route:
                trail = [*trail[-2:], hit.route]
                if len(trail) == 3:
                    journeys[" > ".join(trail)] += 1
    yield f"sessions {sessions} seconds={seconds}"
    for journey, count in top_ten(journeys):
        yield f"journey {journey} times={count}"


def burst_lines(by_client):
    peaks = {}
    for client, hits in by_client.items():
        seconds = [hit.second for hit in hits]
        peaks[client] = max(bisect_left(seconds, at + 60) - i for i, at in enumerate(seconds))
    for client, peak in top_ten(peaks):
        yield f"burst {client} peak={peak}"


def within(first, second, edits):
    """Whether so many insertions, deletions and replacements can turn one into the other."""
    if abs(len(first) - len(second)) > edits:
        return False
    if first == second or edits == 0:
        return first == second
    same, shorter = 0, min(len(first), len(second))
    while same < shorter and first[same] == second[same]:
        same += 1
    return any(
        within(first[same + i :], second[same + j :], edits - 1)
        for i, j in ((1, 1), (1, 0), (0, 1))
    )


def typo_lines(hits, routes):
    fixed = sorted(route for route in routes if "{" not in route)

    @cache
    def meant(path):
        return next((r for edits in (1, 2) for r in fixed if within(path, r, edits)), None)

    counts = Counter(filter(None, (meant(hit.path) for hit in hits if not hit.route)))
    for route, count in sorted(counts.items()):
        yield f"mistyped {route} times={count}"
