import pytest
from container_engines import BASE

TASK = {
    "task.toml": "",
    "instruction.md": "Do it.",
    "environment/Dockerfile": f"FROM {BASE}\nWORKDIR /app\n",
    "tests/test.sh": "#!/bin/bash\necho 1 > /logs/verifier/reward.txt\n",
}


@pytest.fixture
def write_task(project):
    """Writes a task that always passes, with these files added, replaced or (for `None`) left out."""
    project.write({"reeval.yaml": "harness: {kind: fake}"})

    def write(folder, files=()):
        merged = {**TASK, **dict(files)}
        project.write({f"{folder}/{name}": content for name, content in merged.items() if content is not None})
        return project.root / folder

    return write
