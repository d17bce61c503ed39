name: demo
goal: Make the number in `value` larger.
workspace: {source: ./source}
model: claude-sonnet-5-6
sandbox: host
budget: {steps: 2, cost: 5}
reset: {steps: 1}
score: {command: expr $(cat value) + $(cat $GRADER/bonus), direction: maximize, editable: [value], hidden: ./grader}
compare: {arms: [memento, continue], repeats: 2}
