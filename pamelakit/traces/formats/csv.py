from pathlib import Path


def recognises(path: Path, head: bytes) -> bool:
    return False
