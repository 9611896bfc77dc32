# `reeval verify` needs no key. `reeval run --harness claude-code` gives the tasks to a real agent.
harness: {kind: fake}
