#!/bin/bash
printf '%s\n' 'import re' 'slug = lambda title: "-".join(re.findall(r"\w+", title.lower()))' > slugs.py
