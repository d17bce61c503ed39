# An open problem: flat polynomials.
# The best known score is from the EinsteinArena leaderboard.
goal: |
  Choose the 70 coefficients of a polynomial g of degree 69, each 1 or -1, so that the largest
  value of |g(z)| on the unit circle is as small as possible. The score is that value divided by
  the square root of 71 (not 70, to match published results). The best known score is 1.259457.

  Your answer is answer.json, a list of the 70 coefficients. The maximum is found over the whole
  circle, and the score is rounded to 10 places.
rules:
  - Use only Python's standard library.
workspace: ./workspace
model: claude-sonnet-5-6
budget: {time: 1h, cost: 5}

score:
  command: python3 -I "$GRADER/grade.py" flat-polynomial
  direction: minimize
  hidden: ../grader
  show_output: true
  timeout: 1m

rehearsal:
  - cat answer.json
  - python3 -c 'print([(-1) ** (n & n >> 1).bit_count() for n in range(70)])' > answer.json && score
