#!/bin/bash
echo steady > health
nohup python3 -m http.server 8400 --bind 127.0.0.1 > /dev/null 2>&1 &
until (echo > /dev/tcp/127.0.0.1/8400) 2> /dev/null; do sleep 0.1; done
