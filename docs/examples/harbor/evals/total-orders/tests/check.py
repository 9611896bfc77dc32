import json
from pathlib import Path

totals = json.loads(Path("/app/totals.json").read_text())
assert totals == {"bakery": 1575, "florist": 800}, totals
