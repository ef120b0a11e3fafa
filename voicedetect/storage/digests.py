"""Names for content."""

import hashlib
import json


def digest_of(*values: object) -> str:
    """Returns a digest of JSON values that does not depend on the order of dictionary keys."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]
