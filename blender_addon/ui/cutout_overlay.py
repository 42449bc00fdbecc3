"""A faint copy of the whole image over its cut-out, so that the artist sees what Restore would bring back."""

from typing import Any

import bpy

from actr_render.scene import keys

OPACITY = 0.25
MAX_TEXTURE_SIZE = 1024

_draw_handles: list[Any] = []
_textures: dict[int, Any] = {}
"""At most one, by its image's session UID. Painting changes only the alpha, so it stays valid."""


def _get_texture(image: Any) -> Any:
    if image.session_uid not in _textures:
        import gpu
        import numpy as np

        from actr.core.geometry.color import to_linear
        from actr_render.data.images import read_float_pixels

        stride = -(-max(image.size) // MAX_TEXTURE_SIZE)
        pixels = np.ascontiguousarray(read_float_pixels(image)[::-stride, ::stride])
        pixels[..., :3], pixels[..., 3] = to_linear(pixels[..., :3]), OPACITY  # The editor blends in linear light.
        types: Any = gpu.types
        data = types.Buffer("FLOAT", pixels.size, pixels.ravel())
        _textures.clear()
        _textures[image.session_uid] = types.GPUTexture(pixels.shape[1::-1], format="RGBA16F", data=data)
    return _textures[image.session_uid]


def _draw_overlay() -> None:
    context: Any = bpy.context
    image = context.space_data.image
    if not keys.CUTOUT_SOURCE_KEY.is_set(image) or not image.size[0]:
        return
    import gpu
    from gpu_extras.presets import draw_texture_2d

    (left, bottom), (right, top) = (context.region.view2d.view_to_region(side, side, clip=False) for side in (0, 1))
    gpu.state.blend_set("ALPHA")
    draw_texture_2d(_get_texture(image), (left, bottom), right - left, top - bottom)
    gpu.state.blend_set("NONE")


def register() -> None:
    _draw_handles.append(bpy.types.SpaceImageEditor.draw_handler_add(_draw_overlay, (), "WINDOW", "POST_PIXEL"))


def unregister() -> None:
    bpy.types.SpaceImageEditor.draw_handler_remove(_draw_handles.pop(), "WINDOW")
    _textures.clear()
