import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from actr.core.errors import ActrError
from actr.core.jobs import Prompt
from actr.imaging.resampling import composite_over, resize_square
from actr.segment.foreground import FOREGROUND_FILL, extract_foreground
from support import shapes
from support.images import TEAPOT, paste_on_backdrop, round_trip_image


def get_silhouette(foreground):
    return resize_square(foreground.image, 256)[..., 3] > 127


@pytest.fixture(scope="module")
def clean(model):
    return extract_foreground(round_trip_image(TEAPOT), model)


def test_foreground_is_centered_on_square(clean):
    left, top, right, bottom = np.array(Image.fromarray(get_silhouette(clean)).getbbox()) / 256
    assert (right - left, left + right, top + bottom) == pytest.approx((FOREGROUND_FILL, 1, 1), abs=0.01)
    assert clean.provenance == "the image's alpha"


def test_foreground_is_invariant_to_margin_hidden_colors_faint_alpha_and_specks(clean, model):
    image = np.array(TEAPOT.crop((-900, -30, 700, 1500)))
    image[image[..., 3] == 0, :3] = (255, 0, 255)
    image[1400:1403, 5:8] = 255
    image[..., 3] //= 3
    assert (
        np.abs(
            composite_over(extract_foreground(image, model).image, 0) - composite_over(clean.image, 0).astype(int)
        ).mean()
        < 0.5
    )


def build_backdrop_cases():
    shadowed = Image.new("RGB", TEAPOT.size, "white")
    ImageDraw.Draw(shadowed).ellipse((200, 450, 520, 540), "#999")
    return {
        "white": paste_on_backdrop("white"),
        "opaque alpha": paste_on_backdrop("#404040").convert("RGBA"),
        "shaded": paste_on_backdrop(Image.linear_gradient("L").resize(TEAPOT.size).convert("RGB")),
        "shadow": paste_on_backdrop(shadowed.filter(ImageFilter.GaussianBlur(14))),
        "small in a corner": paste_on_backdrop(Image.new("RGB", (3000, 2000), "#eee"), TEAPOT.reduce(2), (30, 1650)),
    }


@pytest.mark.parametrize("name", build_backdrop_cases())
def test_image_without_alpha_is_segmented(clean, model, name):
    foreground = extract_foreground(round_trip_image(build_backdrop_cases()[name]), model)
    assert shapes.compute_iou(get_silhouette(foreground), get_silhouette(clean)) > 0.96
    assert not get_silhouette(foreground)[120, 207], "the hole in the handle"
    assert (foreground.provenance, foreground.rejection) == (model.label, "")


def test_mask_overrides_model(clean, model):
    foreground = extract_foreground(
        round_trip_image(paste_on_backdrop("#18707f")), model, round_trip_image(TEAPOT.getchannel("A"))
    )
    assert shapes.compute_iou(get_silhouette(foreground), get_silhouette(clean)) > 0.999
    with pytest.raises(ActrError, match="mask is 9×5"):
        extract_foreground(round_trip_image(TEAPOT), model, round_trip_image(Image.new("L", (9, 5))))


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (Image.new("RGB", (99, 99), "white"), "No object"),
        (Image.new("RGBA", (99, 99)), "No object"),
        (TEAPOT.reduce(40), "pixels across"),
    ],
)
def test_image_without_usable_object_is_rejected(model, image, cause):
    with pytest.raises(ActrError, match=cause):
        extract_foreground(round_trip_image(image), model)


def test_photo_with_transparent_margin_is_segmented(clean, model):
    padded = Image.new("RGBA", (TEAPOT.width + 200, TEAPOT.height + 80))
    padded.paste(paste_on_backdrop("#ccc"), (150, 40))
    assert (
        shapes.compute_iou(get_silhouette(extract_foreground(round_trip_image(padded), model)), get_silhouette(clean))
        > 0.95
    )


def test_several_or_truncated_objects_warn_but_tight_crop_does_not(model):
    pair = Image.new("RGBA", (2 * TEAPOT.width, TEAPOT.height))
    for left in (0, TEAPOT.width):
        pair.paste(TEAPOT, (left, 0))
    half, tight = (
        TEAPOT.crop((0, 0, TEAPOT.width // 2, TEAPOT.height)),
        TEAPOT.crop(TEAPOT.getchannel("A").point(lambda a: a > 127).getbbox()),
    )
    for image, note in (
        (pair, "2 separate objects"),
        (paste_on_backdrop("white", pair), "2 separate objects"),
        (half, "runs off the edge"),
    ):
        assert note in " ".join(extract_foreground(round_trip_image(image), model).warnings)
    assert extract_foreground(round_trip_image(tight), model).warnings == ()


@pytest.mark.parametrize(("color", "opacity", "blur"), [((0, 0, 0), 190, 12), ((40, 30, 60), 150, 0)])
def test_drop_shadow_in_alpha_is_removed(clean, model, color, opacity, blur):
    shadow = Image.new("RGBA", TEAPOT.size, (*color, 0))
    ImageDraw.Draw(shadow).ellipse((90, 400, 560, 560), (*color, opacity))
    image = Image.alpha_composite(shadow.filter(ImageFilter.GaussianBlur(blur)), TEAPOT)
    foreground = extract_foreground(np.asarray(image), model)
    assert shapes.compute_iou(get_silhouette(foreground), get_silhouette(clean)) > 0.98
    assert "shadow" in foreground.warnings[0]


def test_dark_glass_in_opaque_frame_is_kept(model):
    image = Image.new("RGBA", (300, 300))
    ImageDraw.Draw(image).ellipse((40, 40, 260, 260), (10, 10, 10, 180), "red", 12)
    foreground = extract_foreground(np.asarray(image), model)
    assert (get_silhouette(foreground)[128, 128], foreground.warnings) == (True, ())


@pytest.mark.parametrize(("prop_level", "background_level"), [(0, 255), (1, 0), (0, 1)])
def test_inverted_and_label_masks_select_prop(clean, model, prop_level, background_level):
    mask = TEAPOT.getchannel("A").point(lambda alpha: prop_level if alpha > 127 else background_level)
    foreground = extract_foreground(round_trip_image(paste_on_backdrop("gray")), model, round_trip_image(mask))
    assert shapes.compute_iou(get_silhouette(foreground), get_silhouette(clean)) > 0.98
    assert ("inverted" in " ".join(foreground.warnings)) == (prop_level == 0)


def test_overexposed_prop_on_white_is_rejected(model):
    pixels = np.array(TEAPOT)
    exposure = np.linspace(1, 0, TEAPOT.width).clip(0.45, 1)[:, None] - 0.45
    pixels[..., :3] = 255 - exposure * (255 - pixels[..., :3])
    foreground = extract_foreground(round_trip_image(paste_on_backdrop("white", Image.fromarray(pixels))), model)
    assert "Give a mask" in foreground.rejection


def test_small_prop_warns(model):
    assert "pixels across" in extract_foreground(np.asarray(TEAPOT.reduce(8)), model).warnings[0]


def test_tight_crop_through_prop_warns(model):
    half = TEAPOT.crop((0, 0, TEAPOT.width // 2, TEAPOT.height))
    tight = half.crop(half.getchannel("A").point(lambda alpha: alpha > 127).getbbox())
    assert "(right)" in extract_foreground(np.asarray(tight), model).warnings[0]


def test_long_image_keeps_its_proportions(model):
    image = Image.new("RGBA", (14_000, 500))
    ImageDraw.Draw(image).ellipse((100, 50, 13_900, 450), "red")
    left, top, right, bottom = Image.fromarray(
        extract_foreground(np.asarray(image), model).image[..., 3] > 127
    ).getbbox()
    assert (right - left) / (bottom - top) == pytest.approx(13_800 / 400, rel=0.05)


def test_point_prompt_selects_one_of_two_objects(model):
    image = paste_on_backdrop(Image.new("RGB", (1100, 640), "#ccc"))
    ImageDraw.Draw(image).ellipse((700, 120, 1080, 500), "#a22")
    foreground = extract_foreground(round_trip_image(image), model, prompt=Prompt(((0.81, 0.5),)))
    assert (
        shapes.compute_iou(foreground.full_image[..., 3] > 127, (np.asarray(image) == (170, 34, 34)).all(axis=-1))
        > 0.97
    )
    assert foreground.provenance == "SAM 2.1 tiny"


def test_box_prompt_keeps_selected_object_of_alpha_whole(model):
    pair = Image.new("RGBA", (2 * TEAPOT.width, TEAPOT.height))
    pair.paste(TEAPOT)
    expected = np.asarray(pair)[..., 3] > 127
    pair.paste(TEAPOT, (TEAPOT.width, 0))
    foreground = extract_foreground(np.asarray(pair), model, prompt=Prompt(box=(0.01, 0.2, 0.48, 0.8)))
    assert shapes.compute_iou(foreground.full_image[..., 3] > 127, expected) > 0.995
