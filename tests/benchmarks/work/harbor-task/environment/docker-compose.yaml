# The fast stop: Harbor's first process ignores SIGTERM, which would cost 10 s for each container.
services:
  main:
    stop_grace_period: 0s
    network_mode: none
