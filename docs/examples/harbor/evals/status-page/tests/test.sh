#!/bin/bash
answer=$(python3 -I -c "from urllib.request import urlopen; print(urlopen('http://127.0.0.1:$PORT/health').read().decode())")
echo "GET /health gave: $answer"
if [ "$answer" = steady ]; then reward=1; else reward=0; fi
echo $reward > /logs/verifier/reward.txt
