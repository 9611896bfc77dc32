#!/bin/bash
cat > slugs.py << 'END'
import re

def slug(title):
    return "-".join(re.findall(r"\w+", title.lower()))
END
