import json
import shutil

import pytest

SKILL = "---\nname: house-style\ndescription: Use when writing a greeting for this house.\n---\nGreet with Ahoy.\n"
EVALS = {
    "skill_name": "house-style",
    "evals": [
        {"id": 1, "prompt": "Write a greeting.", "expectations": ["It says Ahoy.", "It is short."]},
        {"id": 2, "prompt": "Greet those in names.txt.", "files": ["evals/files/names.txt"], "assertions": ["Ahoy!"]},
    ],
}


@pytest.fixture
def skill(project):
    """The folder of a skill with two prompts."""
    project.write({
        "house-style/SKILL.md": SKILL,
        "house-style/evals/evals.json": json.dumps(EVALS),
        "house-style/evals/files/names.txt": "Ada\n",
        "house-style/evals/answers.md": "Ahoy, Ada!\n",
    })  # fmt: skip
    return project.root / "house-style"


@pytest.fixture
def path_with(tmp_path):
    """Variables under which `reeval` finds these programs and no other, so no container engine is ever asked."""

    def variables(*programs):
        (folder := tmp_path / "bin").mkdir()
        for program in programs:
            (folder / program).symlink_to(shutil.which(program) or pytest.skip(f"{program} is not installed"))
        return {"PATH": str(folder)}

    return variables
