harness: {kind: fake}
environment:
  name: python
  sandbox: {kind: fake}
timeout: 5m
profiles:
  bubblewrap:
    environment: {sandbox: {kind: bubblewrap}, egress: deny-all}
