"""From a cell to an image's bytes, and from those to upright RGB pixels."""

import binascii
import io
import os
import re
import warnings
from base64 import b64decode
from pathlib import Path
from typing import Any

from widedeep.errors import needing

MAX_PIXELS, MAX_BYTES = 64_000_000, 64 << 20
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"]
"""Not all that Pillow knows: for some it would start another program."""
LEAST_SIDE = 512
IMAGE_NAME = r"(?i:.*\.(jpe?g|png|webp|gif|bmp|tiff?|avif)|data:image/.*)"
_DATA_URL = re.compile(r"data:[^,]{0,100};base64,")


class ImageError(Exception):
    """The message completes a sentence that begins with the cell."""


def image_bytes(cell: str | bytes, folder: Path | None) -> bytes:
    """Text is a path from `folder`, or a `data:` URL. With no folder, as in a request, it is only ever base64."""
    if isinstance(cell, bytes):
        if len(cell) > 4096 or not re.fullmatch(IMAGE_NAME.encode(), cell):
            return cell
        cell = os.fsdecode(cell)  # in a frame that mixes paths with bytes, all become bytes
    if (prefix := _DATA_URL.match(cell)) or folder is None:
        try:
            return b64decode("".join(cell[prefix.end() if prefix else 0 :].split()), validate=True)
        except binascii.Error, ValueError:
            raise ImageError("isn't base64. Send the image itself; paths and URLs are never opened.") from None
    if re.match(r"\w\w+://", cell):
        raise ImageError("is a URL, and nothing is fetched. Download the image, and give its path.")
    try:
        file = folder / cell if (folder / cell).exists() else folder / cell.replace("\\", "/")
        if not file.is_file():
            raise ImageError(f"is no file in {folder.absolute()}. Correct the path, or leave the cell empty.")
        if file.stat().st_size > MAX_BYTES:
            raise ImageError(f"is over {MAX_BYTES >> 20} MB, the limit. Shrink the image.")
        return file.read_bytes()
    except (OSError, ValueError) as error:
        raise ImageError(
            f"can't be read as a path: {getattr(error, 'strerror', error)}. Base64 needs `data:;base64,` before it."
        ) from None


def saved_pixels(image: Any) -> bytes:
    """A Pillow image as the bytes of a file that decodes to the same upright pixels as the one it came from."""
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if image.has_transparency_data:  # TIFF can't hold a palette's transparent colour
        image = image.convert("RGBA")
    image.save(file := io.BytesIO(), "TIFF", compression="raw")
    return file.getvalue()


def decode(content: bytes) -> Any:
    """A Pillow image, on white where it is transparent. A large one is shrunk by a whole factor, which is fast."""
    with needing("image", "Reading images"):
        from PIL import Image, ImageOps
    too_large = ImageError(f"has more than {MAX_PIXELS:,} pixels, the limit. Shrink the image.")
    try:
        with warnings.catch_warnings(action="ignore"):
            image: Any = Image.open(io.BytesIO(content), formats=FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            image.draft(None, (LEAST_SIDE, LEAST_SIDE))
            image = ImageOps.exif_transpose(image)
        if image.mode == "F" and image.getextrema()[1] <= 1:  # Pillow would take it for nearly black
            image = image.point(lambda value: value * 255)
        elif image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
            image = image.convert("I").point(lambda value: value / 257)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("RGB").reduce(max(1, min(image.size) // LEAST_SIDE))
    except Image.DecompressionBombError:
        raise too_large from None
    except Image.UnidentifiedImageError:
        raise ImageError(f"isn't an image in {', '.join(FORMATS)}. Convert it, or leave the cell empty.") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise ImageError(f"is a damaged image: {error}. Replace it, or leave the cell empty.") from None
    # Encoders scale the short side up to their size, so a sliver would become huge.
    width, height = image.size
    return image.resize((min(width, 8 * height), min(height, 8 * width)))
