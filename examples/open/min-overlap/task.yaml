# An open problem: Erdős's minimum overlap problem.
# The best known score is from the EinsteinArena leaderboard.
goal: |
  Find a step function h on [0, 2], with values from 0 to 1 and an integral of 1, that makes
  the largest overlap as small as possible. The overlap at a shift k is the integral of
  h(x) (1 - h(x + k)) over all x for which both x and x + k lie in [0, 2].
  The best known value is 0.380856.

  Your answer is answer.json, a list of up to 100,000 numbers: the heights of equally wide steps.
  Their mean must be within 1e-6 of 0.5. They are rounded to 12 places and scaled to a mean of
  exactly 0.5, and the score is then exact.
rules:
  - Use only Python's standard library.
workspace: ./workspace
model: claude-sonnet-5-6
budget: {time: 1h, cost: 5}

score:
  command: python3 -I "$GRADER/grade.py" min-overlap
  direction: minimize
  hidden: ../grader
  show_output: true
  timeout: 1m

rehearsal:
  - cat answer.json
  - python3 -c 'print([0.2, 0.4, 0.6, 0.8, 0.8, 0.6, 0.4, 0.2])' > answer.json && score
