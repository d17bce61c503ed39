# An open problem: the second autocorrelation inequality.
# The best known score is from the EinsteinArena leaderboard.
goal: |
  Find a non-negative step function f that makes (integral of g^2) / (max(g) x integral of g)
  as large as possible, where g is the convolution of f with itself.
  The best known value is 0.963639, where up to two million steps were allowed.

  Your answer is answer.json, a list of up to 100,000 numbers: the heights of equally wide steps.
  They are rounded to 12 places of the largest, and the score is then exact.
rules:
  - Use only Python's standard library.
workspace: ./workspace
model: claude-sonnet-5-6
budget: {time: 1h, cost: 5}

score:
  command: python3 -I "$GRADER/grade.py" second-autocorrelation
  direction: maximize
  hidden: ../grader
  show_output: true
  timeout: 1m

rehearsal:
  - cat answer.json
  - python3 -c 'print([(n + 0.3) ** -0.5 for n in range(40)])' > answer.json && score
