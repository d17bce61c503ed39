name: run
goal: Make it better.
workspace:
  source: /tmp/example/source
model:
  name: claude-sonnet-5-6
  cache: auto
  stall_timeout: 5m
agent: builtin
sandbox:
  kind: host
  network: false
  command_timeout: 10m
budget:
  steps: 6
patience: 6h
strategy: memento
reset:
  enabled: true
  steps: 3
  grace: 5m
carry:
  - note
restore: none
note:
  max_tokens: 1000
  timeout: 10m
score:
  command: cat value
  in: clean
  timeout: 10m
  direction: maximize
  editable:
    - value
  exit_codes:
    - 0
  repeats: 1
  confirm: 0
  exclusive: false
  baseline: required
compare:
  arms:
    - memento
    - continue
  repeats: 5
