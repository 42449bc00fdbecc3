"""Procedural household props, of the kinds that free mesh libraries lack. Z is up and the scale is arbitrary."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.interpolate import PchipInterpolator

from actr.core.arrays import Floats, normalize_vectors
from actr.core.mesh import Mesh
from actr.meshing.primitives import (
    SdfBuilder,
    build_lathe,
    build_rotation,
    build_superquadric,
    build_tube,
    join_meshes,
    transform_mesh,
)

MIRROR_Y = np.array([1, -1, 1])


def _sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _build_box(half_extents: list[float] | Floats, center: list[float] | Floats) -> Mesh:
    corner = float(np.sqrt(2))
    square = build_lathe([0, corner, corner, 0], [-1, -1, 1, 1], squareness=1)
    return transform_mesh(transform_mesh(square, turn=build_rotation(2, 45)), half_extents, shift=center)


def build_carton(rng: Generator) -> Mesh:
    """Boxes, cases, bags and cushions."""
    half_extents = np.array([1, _sample_log_uniform(rng, 0.3, 1), _sample_log_uniform(rng, 0.1, 0.8)])[
        rng.permutation(3)
    ]
    if rng.random() < 0.55:
        body = _build_box(half_extents, [0, 0, 0])
    else:
        body = transform_mesh(
            build_superquadric(_sample_log_uniform(rng, 3, 16), _sample_log_uniform(rng, 2.5, 12)), half_extents
        )
        if rng.random() < 0.3:
            taper = 1 - rng.uniform(0.3, 0.9) * (body.vertices[:, 2] / half_extents[2] / 2 + 0.5) ** 2
            body = transform_mesh(body, np.column_stack([np.ones_like(taper), taper, np.ones_like(taper)]))
    if rng.random() < 0.12:
        return join_meshes(
            body,
            _build_box(
                [half_extents[0] * rng.uniform(0.5, 1), 0.01, 0.15], [0, half_extents[1] - 0.01, half_extents[2] + 0.1]
            ),
        )
    if rng.random() < 0.12:
        angle = np.linspace(0, np.pi, 12)
        arch = np.column_stack(
            [0.5 * half_extents[0] * np.cos(angle), 0 * angle, 0.9 * half_extents[2] + 0.3 * np.sin(angle)]
        )
        return join_meshes(body, build_tube(arch, 0.035))
    return body


def _build_handle(rng: Generator, radius: Callable[[float], Floats], height: float) -> Mesh:
    """A handle on the +X side of a vessel of `height`, whose wall is at `radius(z)`."""
    low, high = height * rng.uniform(0.15, 0.35), height * rng.uniform(0.72, 0.92)
    fraction = np.linspace(0, 1, 16)
    bulge = np.sin(np.pi * fraction).clip(0) ** rng.uniform(0.4, 0.8) * (high - low) * rng.uniform(0.45, 0.75)
    wall = radius(low) * (1 - fraction) + radius(high) * fraction
    path = np.column_stack([wall + bulge, 0 * fraction, low + (high - low) * (0.5 - 0.5 * np.cos(np.pi * fraction))])
    return transform_mesh(build_tube(path, rng.uniform(0.06, 0.12)), [1, rng.uniform(1, 1.8), 1])


def build_vessel(rng: Generator) -> Mesh:
    """Open mugs, bowls, plates, pots and jugs."""
    kind = rng.choice(["mug", "bowl", "jug"], p=[0.4, 0.33, 0.27])
    if kind == "mug":
        foot = rng.uniform(0.65, 1)
        height, radii = rng.uniform(1.6, 3), [foot * 0.93, rng.uniform(foot, 1), (3 + foot) / 4, 1]
    elif kind == "bowl":
        foot = rng.uniform(0.35, 0.8)
        height, radii = _sample_log_uniform(rng, 0.2, 1.3), [foot, foot + (1 - foot) * rng.uniform(0.3, 0.7), 0.95, 1]
    else:
        height, radii = rng.uniform(1.8, 4), list(rng.uniform([0.55, 0.9, 0.55, 0.45], [0.95, 1.1, 1, 0.9]))
    radius = PchipInterpolator(np.array([0, 0.28, 0.72, 1]) * height, radii)
    wall = rng.uniform(0.03, 0.1)
    outer, inner = np.linspace(0, height, 14), np.linspace(height, wall, 14)
    body = build_lathe(
        [0, *radius(outer), *(radius(inner) - wall), 0],
        [0, *outer, *inner, wall],
        2 if rng.random() < 0.88 else rng.uniform(3, 8),
    )
    has_handle = rng.random() < {"mug": 0.75, "bowl": 0.0, "jug": 0.55}[kind]
    return join_meshes(body, _build_handle(rng, radius, height)) if has_handle else body


def build_bottle(rng: Generator) -> Mesh:
    """Closed bottles, jars, tins and teapots."""
    height, neck = _sample_log_uniform(rng, 1, 6), rng.uniform(0.25, 1)
    shoulder = rng.uniform(0.5, 0.9) * height
    belly = rng.uniform(0.6, 1, 2) if rng.random() < 0.35 else np.ones(2)
    top = shoulder + (height - shoulder) * rng.uniform(0.3, 0.9)
    radius = PchipInterpolator([0, 0.05, shoulder / 2, shoulder, top], [belly[0] * 0.92, belly[0], 1, belly[1], neck])
    levels = np.concatenate([[0], np.linspace(0.05, top, 22)])
    cap = neck * rng.uniform(1, 1.15)
    body = build_lathe(
        [0, *radius(levels), cap, cap, 0], [0, *levels, top, height, height], rng.choice([2, 2, 2, 2, 4])
    )
    if height < 2.4 and rng.random() < 0.3:
        fraction = np.linspace(0, 1, 10)
        path = np.column_stack([-0.8 - 0.9 * fraction**0.8, 0 * fraction, height * (0.3 + 0.55 * fraction**1.6)])
        return join_meshes(body, _build_handle(rng, radius, top), build_tube(path, 0.22 - 0.13 * fraction))
    return transform_mesh(body, [1, rng.uniform(0.45, 0.8), 1]) if rng.random() < 0.2 else body


def build_shoe(rng: Generator) -> Mesh:
    """From sandals to boots; the toe points along +X."""
    builder, width = SdfBuilder(), rng.uniform(0.3, 0.39)
    heel = rng.uniform(0.15, 0.55) if rng.random() < 0.2 else 0.0
    collar = heel + rng.choice([rng.uniform(0.25, 0.45), rng.uniform(0.5, 0.8), rng.uniform(0.9, 2)])
    ankle, ball = np.array([-0.68, 0, heel + 0.12]), np.array([0.35, 0.02, 0.1])
    toe = np.array([0.8, 0.05, rng.uniform(0.1, 0.2)])
    builder.add_capsule(ankle, ball, (0.8 * width, width), (1, 1, 0.65))
    builder.add_capsule(ball, toe, (width, width * rng.uniform(0.55, 0.85)), (1, 1, rng.uniform(0.5, 0.85)))
    top = np.array([-0.56, 0, collar])
    builder.add_capsule(ankle, top, (0.8 * width, 0.75 * width), (1.4, 1, 0.3))
    if collar - heel > 0.45:
        builder.add_capsule(ball, [-0.2, 0, min(collar, heel + 0.7) - 0.08], (0.6 * width, 0.62 * width))
    if heel:
        builder.add_capsule(ankle - [0.08, 0, 0], [-0.78, 0, 0], (0.22, rng.uniform(0.05, 0.2)))
    opening = rng.uniform(1.3, 1.9) if collar - heel > 0.45 else rng.uniform(1.8, 2.6)
    offset = np.array([0.6 * width * (opening - 1.5), 0, 0])
    builder.add_capsule(
        ankle + offset + [0.08, 0, 0.06], top + offset + [0, 0, 0.3], (0.6 * width,) * 2, (opening, 1, 0.4), True
    )
    return builder.to_mesh(0.1, floor=0.0)


def _add_leg(builder: SdfBuilder, rng: Generator, hip: Floats, thickness: float, foot_length: float) -> None:
    """Add a leg of radius `thickness` from the (3,) `hip` down to Z = 0, with a foot along +X."""
    sole = np.array([hip[0] + rng.normal(0, 0.15) * hip[2], hip[1] * rng.uniform(1, 1.6), 0.5 * thickness])
    knee = (hip + sole) / 2 + [rng.normal(0, 0.1) * hip[2], 0, 0]
    builder.add_capsule(hip, knee, (1.7 * thickness, thickness))
    builder.add_capsule(knee, sole, (thickness, 0.8 * thickness))
    builder.add_capsule(sole, sole + [foot_length, 0, 0], (thickness, 0.9 * thickness))


def _add_capsule_chain(builder: SdfBuilder, start: Floats, step: Floats, bend: Floats, radii: Floats) -> Floats:
    """Add len(radii) - 1 capsules from `start`, with `bend` added to `step` after each. Return the (3,) end."""
    for end_radii in itertools.pairwise(radii):
        builder.add_capsule(start, start + step, end_radii)
        start, step = start + step, step + bend
    return start


def build_animal(rng: Generator) -> Mesh:
    """Quadrupeds, dinosaurs, birds and fish; the head points along +X."""
    builder, body_radius = SdfBuilder(), rng.uniform(0.22, 0.42)
    leg_count = rng.choice([4, 2, 0], p=[0.62, 0.25, 0.13])
    height = body_radius + (rng.uniform(0.15, 0.8) if leg_count else 0)
    hips = np.array([-0.45, 0, height])
    chest = np.array([0.4, 0, height + (rng.uniform(0, 0.5) if leg_count == 2 else rng.normal(0, 0.05))])
    builder.add_capsule(hips, chest, (body_radius * rng.uniform(0.8, 1), body_radius), (1, rng.uniform(0.75, 1.1), 1))
    neck = normalize_vectors(np.array([1, rng.normal(0, 0.2), rng.uniform(-0.2, 1.5) * bool(leg_count)]))
    head_radius, head_yaw = body_radius * rng.uniform(0.45, 0.95), rng.normal(0, 0.25)
    head = _add_capsule_chain(
        builder,
        chest,
        neck * _sample_log_uniform(rng, 0.15, 0.5),
        np.zeros(3),
        np.linspace(0.8 * body_radius, 0.7 * head_radius, 3),
    )
    snout = np.array([1, head_yaw, rng.uniform(-0.8, 0.1)]) * rng.uniform(0.1, 0.4)
    builder.add_capsule(head, head + snout, (head_radius, head_radius * rng.uniform(0.4, 0.7)))
    tail_step, thickness = _sample_log_uniform(rng, 0.1, 0.55), body_radius * rng.uniform(0.2, 0.42)
    tail_radius = body_radius * (rng.uniform(0.5, 0.8) if tail_step > 0.3 else 0.25)
    tail = np.array([-1, 0, rng.uniform(-0.7, 0.2) * bool(leg_count)]) * tail_step
    _add_capsule_chain(
        builder,
        hips - [0.5 * body_radius, 0, 0],
        tail,
        rng.normal(0, 0.2 * tail_step, 3),
        np.linspace(tail_radius, 0.03, 4),
    )
    ear, wing = rng.uniform(0, 0.25), rng.uniform(0.4, 1.5) * (rng.random() < (0.1 if leg_count == 4 else 0.45))
    wing_tip = np.array([rng.uniform(-0.5, 0.1), 1, rng.uniform(-0.1, 0.9)]) * wing
    for side in (np.ones(3), MIRROR_Y):
        for joint in (hips, chest)[: leg_count // 2]:
            _add_leg(
                builder,
                rng,
                joint + side * [0, 0.55 * body_radius, -0.3 * body_radius],
                thickness,
                0.08 + 0.1 * (leg_count == 2),
            )
        if leg_count == 2:
            builder.add_capsule(chest, chest + side * [0.3, 1.2 * body_radius, -0.35], (0.08, 0.04))
        builder.add_capsule(
            head + side * [0, 0.5 * head_radius, 0.5 * head_radius],
            head + side * [0, 0.8 * head_radius, head_radius + ear],
            (0.06, 0.03),
        )
        if wing:
            builder.add_capsule((hips + 2 * chest) / 3, chest + side * wing_tip, (0.3, 0.15), (1, 0.6, 0.25))
    if rng.random() < 0.2:
        builder.add_capsule(
            hips + [0.2, 0, 0.7 * body_radius], chest + [-0.3, 0, body_radius], (0.3, 0.25), (1, 0.15, 1)
        )
    return builder.to_mesh(0.08, floor=0.0, cells=72)


def build_figure(rng: Generator) -> Mesh:
    """Action figures, dolls and soft toys, facing +X."""
    builder, plumpness = SdfBuilder(), rng.random() ** 1.3
    limb_radius, body_radius = 0.06 + 0.09 * plumpness + rng.uniform(0, 0.025), 0.16 + 0.22 * plumpness
    is_sitting = rng.random() < 0.2 * (plumpness + 0.3)
    hips = np.array([0, 0, body_radius if is_sitting else (0.95 - 0.55 * plumpness) * rng.uniform(0.85, 1.1)])
    chest = hips + [rng.normal(0.02, 0.05), 0, 0.5 - 0.15 * plumpness]
    chest_scale = rng.uniform(1, 1.3)
    builder.add_capsule(
        hips, chest, (body_radius * rng.uniform(0.8, 1.1), body_radius * chest_scale), (rng.uniform(0.7, 1), 1, 0.8)
    )
    head_radius = 0.13 + 0.28 * plumpness * rng.uniform(0.5, 1.2)
    head = chest + [rng.normal(0.03, 0.04), 0, 0.65 * body_radius + head_radius]
    builder.add_capsule(head, head + [0, 0, 0.04], (head_radius, head_radius), rng.uniform(0.9, 1.15, 3))
    builder.add_capsule(
        head, head + [head_radius * rng.uniform(0.3, 1), 0, -0.2 * head_radius], (0.6 * head_radius, 0.35 * head_radius)
    )
    ear, arms = rng.uniform(0.2, 0.45) * (rng.random() < 0.4), rng.normal([0.1, 0.5, -0.8], 0.3)
    for side in (np.ones(3), MIRROR_Y):
        hip = hips + side * [0, 0.6 * body_radius, -0.3 * body_radius]
        if is_sitting:
            builder.add_capsule(hip, hip * [1, 1.8, 0] + [0.55, 0, limb_radius], (1.3 * limb_radius, 1.2 * limb_radius))
        else:
            _add_leg(builder, rng, hip, limb_radius, rng.uniform(0.05, 0.2))
        upper = side * normalize_vectors(arms + rng.normal(0, 0.2, 3)) * (0.33 - 0.1 * plumpness)
        bend = np.array([rng.uniform(0, 0.25), -0.4 * upper[1], rng.uniform(0, 0.12)])
        hand = _add_capsule_chain(
            builder,
            chest + side * [0, body_radius * chest_scale, 0.1],
            upper,
            bend,
            limb_radius * np.array([1.3, 0.95, 0.75]),
        )
        builder.add_capsule(hand, hand, (1.1 * limb_radius,) * 2)
        if ear:
            builder.add_capsule(
                head, head + side * [0, 0.75, rng.uniform(0.7, 1.2)] * head_radius, (ear * head_radius,) * 2
            )
    return builder.to_mesh(0.05, floor=0.0, cells=72)


def build_vehicle(rng: Generator) -> Mesh:
    """Toy cars, buses, engines and airplanes."""
    width, half_height, wheel = rng.uniform([0.3, 0.13, 0.12], [0.55, 0.4, 0.27])
    exponent = _sample_log_uniform(rng, 3, 20)
    parts = [
        transform_mesh(
            build_superquadric(exponent, exponent), [1, width, half_height], shift=[0, 0, wheel * 0.8 + half_height]
        )
    ]
    deck, cabin = wheel * 0.8 + 2 * half_height, rng.uniform(0.25, 0.85)
    roof = [cabin, width * rng.uniform(0.8, 1), rng.uniform(0.15, 0.45)]
    parts.append(
        transform_mesh(
            build_superquadric(exponent, _sample_log_uniform(rng, 2.5, 10)),
            roof,
            shift=[(cabin - 1) * rng.random(), 0, deck],
        )
    )
    tire = transform_mesh(build_superquadric(2, 6), [wheel, wheel, 0.07], build_rotation(0, 90))
    track = width + rng.uniform(-0.04, 0.07)
    for x in np.linspace(-0.62, 0.62, rng.choice([2, 2, 2, 3])):
        parts += [transform_mesh(tire, shift=[x, y, wheel]) for y in (-track, track)]
    if rng.random() < 0.25:
        parts.append(transform_mesh(build_superquadric(2, 8), [0.12, 0.12, 0.25], shift=[0.65, 0, deck]))
    elif rng.random() < 0.3:
        parts = [transform_mesh(part, [1, 0.55, 0.75]) for part in parts]
        parts.append(
            transform_mesh(build_superquadric(4, 3), [0.25, rng.uniform(0.8, 1.3), 0.04], shift=[0.25, 0, deck * 0.55])
        )
        parts.append(transform_mesh(build_superquadric(4, 3), [0.13, 0.45, 0.03], shift=[-0.88, 0, deck * 0.6]))
        parts.append(transform_mesh(build_superquadric(3, 3), [0.15, 0.03, 0.28], shift=[-0.88, 0, deck * 0.8]))
    return join_meshes(*parts)


def build_blob(rng: Generator) -> Mesh:
    """Fruit, stones and other irregular solids."""
    builder = SdfBuilder()
    for _ in range(rng.integers(2, 9)):
        start = rng.normal(0, 0.3, 3)
        radii = rng.uniform(0.15, 0.55), rng.uniform(0.1, 0.45)
        builder.add_capsule(start, start + rng.normal(0, 0.3, 3), radii, rng.uniform(0.7, 1.2, 3))
    return builder.to_mesh(_sample_log_uniform(rng, 0.03, 0.3), floor=rng.uniform(-0.7, -0.2), cells=40)


GENERATOR_PROBABILITIES: dict[Callable[[Generator], Mesh], float] = {
    build_carton: 0.19,
    build_vessel: 0.14,
    build_bottle: 0.09,
    build_shoe: 0.13,
    build_animal: 0.19,
    build_figure: 0.13,
    build_vehicle: 0.09,
    build_blob: 0.04,
}


def build_procedural_prop(rng: Generator) -> Mesh:
    generators, probabilities = zip(*GENERATOR_PROBABILITIES.items(), strict=True)
    return generators[rng.choice(len(generators), p=probabilities)](rng)
