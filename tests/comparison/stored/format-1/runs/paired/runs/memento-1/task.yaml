name: demo
goal: Make the number in `value` larger.
workspace:
  from_image: false
model:
  name: claude-sonnet-5-6
  cache: auto
  stall_timeout: 5m
agent: builtin
sandbox:
  network: false
  kind: host
  command_timeout: 10m
budget:
  cost: 5.0
  steps: 2
patience: 6h
strategy: memento
reset:
  enabled: true
  steps: 1
  min_steps: 20
  grace: 5m
carry:
  - note
restore: none
note:
  max_tokens: 1000
  sections:
    - Strategies
    - Failures
    - Performance
  check: false
  timeout: 10m
compact:
  drop: turns
  keep: 0
  summary: true
  background: false
  server: false
judge:
  every: 10
  outcome: false
  votes: 5
score:
  command: expr $(cat value) + $(cat $GRADER/bonus)
  hidden: /tmp/demo/runs/paired/.state/frozen/demo/score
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
  visible: true
compare:
  arms:
    - memento
    - continue
  repeats: 5
