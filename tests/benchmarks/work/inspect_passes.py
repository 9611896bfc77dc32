"""Prints whether each sample in Inspect's logs passed. It is a process apart, so that it isn't timed."""

import json
from pathlib import Path

from inspect_ai.log import read_eval_log_sample_summaries
from inspect_ai.scorer import CORRECT

samples = [sample for log in Path("logs").glob("*.eval") for sample in read_eval_log_sample_summaries(str(log))]
print(json.dumps([not sample.error and sample.scores["greets"].value == CORRECT for sample in samples]))
