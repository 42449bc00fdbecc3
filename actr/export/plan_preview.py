"""Preview images of a plan: the input, slices, difference maps, blocks, orbit and elevations."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from actr.core.arrays import Floats, Pixels, to_pixels
from actr.core.cameras import Camera, look_at
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import SLAB_COUNT, shade_hits
from actr.core.jobs import Differences
from actr.core.orbits import Orbit
from actr.core.planning.blocks import map_heat_colors
from actr.core.planning.plans import Plan

TILE_SIZE, MARGIN, CAPTION_HEIGHT = 200, 14, 24
PANEL_SIZE = 2 * TILE_SIZE + MARGIN + CAPTION_HEIGHT
SHEET_COLOR, PANEL_COLOR, TEXT_COLOR, GRID_COLOR, ORBIT_COLOR = "#1d1f23", "#33363d", "#e8e8e8", "#70757f", "#ffa62b"
FONT = ImageFont.load_default(14)


def _render_blocks_and_orbit(plan: Plan, size: int) -> Image.Image:
    """Render a square of `size` pixels. The orbit is drawn at a reduced radius, so that the blocks stay legible."""
    reference_view, blocks = plan.orbit.reference_view, plan.blocks
    orbit_radius = 1.35 * blocks.to_mesh().radius if len(blocks.cells) else reference_view.distance
    camera = Camera.from_fov(look_at(reference_view.center, 6 * orbit_radius, 20, 35), 21, 2 * size)
    camera_positions = (
        np.array([orbit_camera.pose[:3, 2] for orbit_camera in plan.orbit.cameras()]) * orbit_radius
        + reference_view.center
    )
    pixels, depths = camera.project_points(camera_positions)
    image = Image.new("RGBA", (2 * size, 2 * size), PANEL_COLOR)
    draw = ImageDraw.Draw(image)
    for in_front in (False, True):
        for index in np.flatnonzero((depths[:-1] < 6 * orbit_radius) == in_front):
            draw.line(pixels[index : index + 2].ravel().tolist(), ORBIT_COLOR, 4)
            draw.circle(tuple(pixels[index].tolist()), 7, ORBIT_COLOR)
        if not in_front and len(blocks.cells):
            mesh = blocks.to_mesh()
            hits = RayCaster(mesh).cast_camera_rays(camera)
            image.alpha_composite(
                Image.fromarray(shade_hits(mesh, camera, hits, blocks.compute_colors()[hits.faces // 12]))
            )
    draw.circle(tuple(pixels[0].tolist()), 13, TEXT_COLOR)
    return image.reduce(2)


def _plot_elevations(orbit: Orbit, width: int, height: int) -> Image.Image:
    """Plot the elevation of `orbit` against azimuth, in degrees, on `width` x `height` pixels."""
    image = Image.new("RGBA", (width, height), PANEL_COLOR)
    draw = ImageDraw.Draw(image)
    low, high = 10 * (orbit.elevations.min() // 10) - 10, 10 * (orbit.elevations.max() // 10) + 10

    def to_pixel(azimuth: float, elevation: float) -> tuple[float, float]:
        return 50 + azimuth / 360 * (width - 80), 15 + (high - elevation) / (high - low) * (height - 45)

    for elevation in np.arange(low, high + 1, 10 if high - low < 90 else 20):
        draw.line([to_pixel(0, elevation), to_pixel(360, elevation)], GRID_COLOR)
        draw.text((42, to_pixel(0, elevation)[1]), f"{elevation:.0f}°", TEXT_COLOR, FONT, anchor="rm")
    for azimuth in range(0, 361, 90):
        draw.text((to_pixel(azimuth, low)[0], height - 15), f"{azimuth}°", TEXT_COLOR, FONT, anchor="mm")
    points = [to_pixel(*angles) for angles in zip(orbit.azimuths, orbit.elevations, strict=True)]
    draw.line(points, ORBIT_COLOR, 3)
    for point in points:
        draw.circle(point, 4, ORBIT_COLOR)
    return image


def _compute_weight_maps(plan: Plan, size: int = 14) -> Floats:
    """Return the (SLAB_COUNT, size, size) sums of the block weights, projected into the reference view."""
    if not len(plan.blocks.cells):
        return np.zeros((SLAB_COUNT, size, size))
    pixels, depths = plan.orbit.reference_view.get_camera().with_size(size, size).project_points(plan.blocks.centers)
    bins: list[Any] = [SLAB_COUNT, np.arange(size + 1), np.arange(size + 1)]
    return np.histogramdd(np.column_stack([depths, pixels[:, ::-1]]), bins, weights=plan.blocks.weights)[0]


def _paste_panel(sheet: Image.Image, image: Image.Image, caption: str, x: int, y: int) -> None:
    """Draw `caption` at pixel (`x`, `y`) of `sheet`, and `image` below it."""
    ImageDraw.Draw(sheet).text((x, y + 3), caption, TEXT_COLOR, FONT)
    sheet.paste(
        Image.alpha_composite(Image.new("RGBA", image.size, PANEL_COLOR), image.convert("RGBA")),
        (x, y + CAPTION_HEIGHT),
    )


def render_slices_sheet(image: Pixels, differences: Differences, plan: Plan) -> Pixels:
    """Return an RGB sheet of the input `image`, its slices, and the difference maps or else the block weights."""
    sheet = Image.new(
        "RGB",
        (2 * MARGIN + PANEL_SIZE + SLAB_COUNT * (TILE_SIZE + MARGIN), 2 * MARGIN + CAPTION_HEIGHT + PANEL_SIZE),
        SHEET_COLOR,
    )
    _paste_panel(sheet, Image.fromarray(image).resize((PANEL_SIZE, PANEL_SIZE)), "Input", MARGIN, MARGIN)
    maps, title = (
        (_compute_weight_maps(plan), "Hidden surface") if differences.maps is None else (differences.maps, "Difference")
    )
    for slab, (slice_image, values) in enumerate(zip(differences.slices, maps, strict=True)):
        x = 2 * MARGIN + PANEL_SIZE + slab * (TILE_SIZE + MARGIN)
        _paste_panel(
            sheet,
            Image.fromarray(slice_image).resize((TILE_SIZE, TILE_SIZE)),
            f"Slice {slab + 1}{' (nearest)' * (slab == 0)}",
            x,
            MARGIN,
        )
        colors = to_pixels(np.dstack([map_heat_colors(values / max(maps.max(), 1e-9)), values > 0]))
        tile = Image.fromarray(colors).resize((TILE_SIZE, TILE_SIZE), Image.Resampling.NEAREST)
        _paste_panel(sheet, tile, f"{title} {slab + 1}", x, 2 * MARGIN + CAPTION_HEIGHT + TILE_SIZE)
    return np.asarray(sheet)


def render_plan_preview(image: Pixels, differences: Differences, plan: Plan) -> Pixels:
    """Return the slices sheet, extended by the blocks, the orbit and the elevation plot of `plan`."""
    slices = Image.fromarray(render_slices_sheet(image, differences, plan))
    sheet = Image.new(
        "RGB", (slices.width + PANEL_SIZE + MARGIN, slices.height + CAPTION_HEIGHT + TILE_SIZE + MARGIN), SHEET_COLOR
    )
    sheet.paste(slices)
    _paste_panel(
        sheet,
        _render_blocks_and_orbit(plan, PANEL_SIZE),
        "Blocks and orbit (white: the first camera)",
        slices.width,
        MARGIN,
    )
    elevation_plot = _plot_elevations(plan.orbit, sheet.width - 2 * MARGIN, TILE_SIZE)
    _paste_panel(sheet, elevation_plot, f"Elevation against azimuth. {plan.format_summary()}", MARGIN, slices.height)
    return np.asarray(sheet)
