# docs/examples/harness-tutorial/reeval.yaml
harness:
  kind: toy
  script: [[{exec: echo hello > greeting.txt}, {reply: Wrote greeting.txt.}]]
environment:
  name: plain
  sandbox: {kind: fake}
