# docs/examples/isolated-tutorial/reeval.yaml
harness: {kind: fake, script: [[{exec: "curl -sS http://example.com > page.txt"}]]}
environment:
  name: closed
  egress: deny-all
  sandbox:
    kind: launcher
    command: >-
      bwrap --unshare-all --die-with-parent --as-pid-1 --cap-drop ALL --setenv PATH /usr/bin:/bin
      --ro-bind /usr /usr --ro-bind /bin /bin --ro-bind /lib /lib --ro-bind-try /lib64 /lib64
      --ro-bind-try /etc/alternatives /etc/alternatives --proc /proc --dev /dev --tmpfs /tmp --
