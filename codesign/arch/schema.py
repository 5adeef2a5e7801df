"""The JSON Schema of an architecture file, for editors. `python -m codesign.arch.schema` prints it."""

import json
from typing import Any

from codesign.arch.extensions import NAME
from codesign.arch.spec import Arch
from codesign.arch.tables import AREA_MODEL, EXTENSIONS

_QUANTITY = {"type": "string", "pattern": r"^\s*[-+]?[0-9.]"}  # "2 MB", or a quoted number
_LIMITS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum"}


def json_schema() -> dict[str, Any]:
    """It describes the usual spelling: nested, lower-case keys. The reader takes more."""
    schema = Arch.model_json_schema()
    tables: dict[str, Any] = {AREA_MODEL: {"type": ["string", "number", "null"]}}
    for table, model in EXTENSIONS.items():
        entry = schema["$defs"][model.__name__]
        del entry["properties"]["name"], entry["required"]  # a base may have given the rest
        tables[table.rpartition(".")[2]] = {"anyOf": [{"$ref": f"#/$defs/{model.__name__}"}, {"type": "null"}]}
    for section in (schema, *schema["$defs"].values()):
        for name, key in section["properties"].items():
            if name in tables:
                named = {"propertyNames": {"pattern": f"^{NAME}$"}, "additionalProperties": tables[name]}
                section["properties"][name] = {"description": key["description"], "type": "object"} | named
                continue
            key.pop("title", None)
            if "$ref" in key:
                key.pop("default")
                continue
            options = key.pop("anyOf", None) or [{"type": key.pop("type")}]
            if any(option["type"] in ("integer", "number") for option in options):
                options.append(_QUANTITY)
            key |= {"anyOf": options} if len(options) > 1 else options[0]
            # pydantic leaves the limits of a field with a validator under their Python names.
            key |= {limit: key.pop(name) for name, limit in _LIMITS.items() if name in key}
    base = {"type": ["string", "null"], "description": "A bundled name, or a path from this file, to inherit from."}
    schema["properties"] = {"base": base} | schema["properties"]
    schema |= {"title": "codesign architecture", "description": "An accelerator design. Every key has a default."}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
