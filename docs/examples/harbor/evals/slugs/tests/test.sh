#!/bin/bash
# Each step brings its own cases.json. The reward is the share of them that are right.
echo '{"reward": 0}' > /logs/verifier/reward.json
python3 - << 'END'
import json
from slugs import slug

cases = json.load(open("/tests/cases.json"))
right = sum(slug(title) == wanted for title, wanted in cases.items())
json.dump({"reward": right / len(cases)}, open("/logs/verifier/reward.json", "w"))
END
