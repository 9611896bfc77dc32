#!/bin/sh
ls
echo hello > greet.js
