# An open problem: Heilbronn's problem for a triangle.
# The best known score is from the EinsteinArena leaderboard.
goal: |
  Place 11 points in the triangle with corners (0, 0), (1, 0) and (0, 1), so that the smallest
  triangle made by any three of them is as large as possible. The score is its area divided by
  that of the outer triangle, and so is the same for an outer triangle of any shape.
  The best known score is 0.0365299.

  Your answer is answer.json, a list of 11 [x, y]. Points may lie on the sides. The check is
  exact, with no tolerance, so leave a margin for rounding where x + y is 1.
rules:
  - Use only Python's standard library.
workspace: ./workspace
model: claude-sonnet-5-6
budget: {time: 1h, cost: 5}

score:
  command: python3 -I "$GRADER/grade.py" heilbronn
  direction: maximize
  hidden: ../grader
  show_output: true
  timeout: 1m

rehearsal:
  - cat answer.json
  - python3 -c 'print([[n / 21, n * n % 11 / 21] for n in range(11)])' > answer.json && score
