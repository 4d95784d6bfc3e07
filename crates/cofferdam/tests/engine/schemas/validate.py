"""validate.py SCHEMA reads a JSON list of [definition or null, value], and prints the list of each one's errors.

A published schema allows members that it does not know. Here they are errors, so that none goes undescribed.
"""

import json
import sys
from pathlib import Path
from typing import Any

from jsonschema.validators import validator_for  # type: ignore[import-untyped,import-not-found,unused-ignore]


def closed(members: dict[str, Any]) -> dict[str, Any]:
    if "properties" not in members:
        return members
    # The variants of a flattened enum share an object with the other members.
    for variant in members.get("oneOf", []):
        variant["properties"].update(members["properties"])
    return members if "oneOf" in members else {"additionalProperties": False, **members}


schema = json.loads(Path(sys.argv[1]).read_text(), object_hook=closed)
validator = validator_for(schema)
validator.check_schema(schema)
errors = []
for name, value in json.load(sys.stdin):
    part = {"$defs": schema["$defs"], "$ref": f"#/$defs/{name}"} if name else schema
    errors.append([f"{error.json_path}: {error.message}" for error in validator(part).iter_errors(value)])
print(json.dumps(errors))
