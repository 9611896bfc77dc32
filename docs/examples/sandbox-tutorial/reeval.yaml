# docs/examples/sandbox-tutorial/reeval.yaml
harness: {kind: fake, script: [[{exec: nice > priority.txt}]]}
environment:
  name: background
  sandbox: {kind: nice, niceness: 15}
