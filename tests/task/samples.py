"""Task files that several tests start from."""

NO_GOAL = "model: m\nbudget: {time: 6h}\n"
# Three lines, so whatever a test appends begins on line 4.
SMALLEST = "goal: Go faster.\n" + NO_GOAL

FULL = """\
# Every kind of value.
goal: |
  Make the café's kernel fast.

  Steps:
    - keep {{ braces }}, ${VAR} and #12
rules:
  - Keep the signature of solve().
  - "Note: leave the tests alone"
model:
  name: qwen3
  extra:
    temperature: 0.5
sandbox:
  memory: 8g
  network: false
budget: {time: 6h, cost: $40}
reset:
  every: 90m  # four instances
score:
  command: python bench.py
  pattern: 'CYCLES:\\s*(\\d+)'
  direction: minimize
  editable: [kernel.py]
"""
