"""The name under which resumable work is stored."""

import hashlib
import json
from typing import Any


def digest(description: Any) -> str:
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()[:12]
