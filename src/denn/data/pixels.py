"""Decodes an image file to a row of pixel values."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from denn.core.errors import DennError


def decode_image(content: bytes, path: Path, pixel_format: dict[str, Any]) -> np.ndarray:
    """Return the image in `content` as a flat uint8 array. `path` names it in errors.

    The image is rotated as its EXIF data says, composited on white, centre-cropped and resized.
    `pixel_format` gives the side length `size`, Pillow's `mode`, and `channels_first`.
    """
    try:
        with Image.open(io.BytesIO(content)) as image:
            if image.mode.startswith(("I", "F")):
                raise DennError(f"{path} has more than 8 bits a channel; convert it to 8 bits")
            upright = ImageOps.exif_transpose(image).convert("RGBA")
    except UnidentifiedImageError as error:
        raise DennError(
            f"{path} is not a readable image; convert it to PNG or JPEG, or remove it"
        ) from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise DennError(f"{path} is not a readable image: {error}") from error
    opaque = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    size = pixel_format["size"]
    pixels = np.asarray(ImageOps.fit(opaque.convert(pixel_format["mode"]), (size, size)))
    return (pixels.transpose(2, 0, 1) if pixel_format["channels_first"] else pixels).ravel()
