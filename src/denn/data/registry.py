"""Maps a reader's name to its module."""

from types import ModuleType


def load_reader(name: str) -> ModuleType:
    """Import and return the module `denn.data.readers.<name>`, and no other reader."""
    match name:
        case "bundled":
            from denn.data.readers import bundled

            return bundled
        case "cifar":
            from denn.data.readers import cifar

            return cifar
        case "gaussian":
            from denn.data.readers import gaussian

            return gaussian
        case "idx":
            from denn.data.readers import idx

            return idx
        case "images":
            from denn.data.readers import images

            return images
        case "table":
            from denn.data.readers import table

            return table
        case "uci":
            from denn.data.readers import uci

            return uci
    raise ValueError(f"unknown reader {name!r}")
