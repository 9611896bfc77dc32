#!/bin/bash
cat > slugs.py << 'END'
import pathlib, re

STOPWORDS = pathlib.Path(__file__).with_name("stopwords.txt").read_text().split()

def slug(title):
    return "-".join(word for word in re.findall(r"\w+", title.lower()) if word not in STOPWORDS)
END
