# Stateless agents: an advisor directs three lanes, and every attempt has a fresh context.
strategy: forget
reset: {attempts: 1}
fork: {lanes: 3, at: always, instances: 3, advisor: true}
