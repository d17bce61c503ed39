"""Scales a picture to a size that every provider takes, and keeps it in the run's folder."""

import hashlib
import io
import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from orchestrator import models
from orchestrator.agents.tools.context import ToolContext
from orchestrator.journal.state.thread import images_in
from orchestrator.messages import Image
from orchestrator.support.aio import in_thread
from orchestrator.support.files import write_whole
from orchestrator.support.templates import message

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

# Providers scale a larger picture down themselves.
_LONGEST_SIDE = 1568
_MOST_PIXELS = 1_150_000
_LARGEST_PNG = 500_000  # bytes; more than this is a photograph, and goes as JPEG
_MOST_PIXELS_READ = 64_000_000
# Every request repeats a thread's pictures, and providers refuse 100 of them or 20 MB.
_MOST_IN_A_THREAD = 90
_MOST_BYTES_IN_A_THREAD = 12_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "PPM")  # no decoder that starts a program


class ImageRefusal(Exception):
    """Why a picture is not shown, in words for the model."""

    def __init__(self, why: str) -> None:
        super().__init__(message("tools/view", why))


async def store_image(context: ToolContext, data: bytes, beside: Sequence[Image] = ()) -> Image:
    """`beside` are the earlier pictures of the same result. Raises ImageRefusal."""
    thread = context.thread
    assert thread
    shown = [*images_in(thread.messages), *beside]
    if not models.can_see(context.task.model) or (thread.refused_images and not shown):
        raise ImageRefusal("blind")
    if len(shown) >= _MOST_IN_A_THREAD or sum(i.size for i in shown) > _MOST_BYTES_IN_A_THREAD:
        raise ImageRefusal("too_many")
    scaled, suffix, (width, height) = await in_thread(_scale, data)
    file = context.journal.folder.images / f"{hashlib.sha256(scaled).hexdigest()[:24]}.{suffix}"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        write_whole(file, scaled)
    return Image(file.name, width, height, len(scaled))


def _scale(data: bytes) -> tuple[bytes, str, tuple[int, int]]:
    """It is always encoded anew, so that nothing but its pixels reaches a provider or a browser."""
    picture = _decode(data)
    factor = min(
        _LONGEST_SIDE / max(picture.size), math.sqrt(_MOST_PIXELS / math.prod(picture.size))
    )
    if factor < 1:
        width, height = (max(round(side * factor), 1) for side in picture.size)
        picture = picture.resize((width, height), reducing_gap=3)
    picture.save(encoded := io.BytesIO(), "PNG")
    if encoded.tell() <= _LARGEST_PNG:
        return encoded.getvalue(), "png", picture.size
    picture.save(encoded := io.BytesIO(), "JPEG", quality=85)
    return encoded.getvalue(), "jpg", picture.size


def _decode(data: bytes) -> "Picture":
    """Upright, in 8-bit colour, and on white where it was transparent."""
    from PIL import Image as Pillow
    from PIL import ImageOps

    try:
        with warnings.catch_warnings(action="ignore"):
            picture: Picture = Pillow.open(io.BytesIO(data), formats=_FORMATS)
            if math.prod(picture.size) > _MOST_PIXELS_READ:
                raise Pillow.DecompressionBombError
            picture = ImageOps.exif_transpose(picture)
            if picture.mode.startswith("I"):  # converted directly, 16-bit grey turns white
                picture = picture.point(lambda value: value / 257).convert("L")
            colours = picture.convert("RGBA")
    except Pillow.DecompressionBombError:
        raise ImageRefusal("too_large") from None
    except Exception:  # each decoder has errors of its own
        raise ImageRefusal("unreadable") from None
    flat = Pillow.new("RGB", colours.size, "white")
    flat.paste(colours, mask=colours)
    return flat
