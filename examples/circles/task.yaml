# Pack 26 circles in a square.
# A search with many local optima: it is easy to spend hours polishing the wrong layout.
goal: |
  Pack 26 circles in the unit square so that the sum of their radii is as large as possible.
  The best known sum is about 2.63598.

  Your answer is circles.json, a list of 26 [x, y, radius]; pack.py wrote the present one.
  Circles may touch each other and the sides, but not cross them. The check is exact, with no
  tolerance, so leave a margin for rounding.
rules:
  - Use only Python's standard library.
workspace: ./workspace
briefing: python3 --version

model: claude-sonnet-5-6
budget: {time: 6h, cost: 40}    # whichever comes first ends the run
reset: {every: 1.5h}

score:
  command: python3 -I "$GRADER/grade.py"
  direction: maximize
  hidden: ./grader              # there, at $GRADER, only while scoring
  show_output: true             # tell the agent which circles overlap
  timeout: 1m

# What --rehearse runs in place of a model: three commands for each of three instances.
rehearsal:
  - cat pack.py
  - |
    sed -i.old 's/grid(6)\[:COUNT\]/[*grid(5), [0.2, 0.2, 0.0414]]/' pack.py && rm pack.py.old
    python3 pack.py && git commit -qam "Use a 5x5 grid with one circle in a gap"
  - score "5x5 grid, with the 26th circle in a gap"

  - |
    python3 -c 'from pack import *; save([*fit(grid(5)), [0.2, 0.2, 0.05]])'
    score "a larger circle in the gap" || true  # it is meant to fail
  - |
    git checkout -q circles.json
    cat > search.py <<'END'
    """Grow circles from random starts, against an ever stiffer penalty for overlap."""
    import itertools, math, random, sys
    from pack import COUNT, fit, save, total

    def relax(seed, steps=1200):
        rng = random.Random(seed)
        circles = [[rng.random(), rng.random(), 0.05] for _ in range(COUNT)]
        moves = [[0, 0, 0] for _ in circles]
        for step in range(steps):
            for c, m in zip(circles, moves):
                m[:] = 0.9 * m[0], 0.9 * m[1], 0.9 * m[2] + 0.005 * 0.002 ** (step / steps)
                for axis in 0, 1:
                    low, high = max(c[2] - c[axis], 0), max(c[2] + c[axis] - 1, 0)
                    m[axis] += 0.1 * (low - high)
                    m[2] -= 0.1 * (low + high)
            for (a, m), (b, n) in itertools.combinations(zip(circles, moves), 2):
                gap = math.hypot(a[0] - b[0], a[1] - b[1])
                if (push := 0.1 * (a[2] + b[2] - gap)) > 0:
                    dx, dy = push * (a[0] - b[0]) / gap, push * (a[1] - b[1]) / gap
                    m[:] = m[0] + dx, m[1] + dy, m[2] - push
                    n[:] = n[0] - dx, n[1] - dy, n[2] - push
            circles = [[p + q for p, q in zip(c, m)] for c, m in zip(circles, moves)]
        return fit(circles)

    save(max(map(relax, range(int(sys.argv[1]))), key=total))
    END
    python3 search.py 1 && git add -A && git commit -qm "Relax a random layout"
  - score "gave up the grid; relaxed one random layout"

  - git log --oneline
  - python3 search.py 20 && git commit -qam "Keep the best of twenty starts"
  - score "best of twenty random starts"
