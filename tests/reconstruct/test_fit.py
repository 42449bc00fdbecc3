from dataclasses import replace

import numpy as np
import pytest

from actr.core.errors import FitError
from actr.reconstruct.fit import check_fit, measure_fit, measure_hull_fit
from support import shapes
from support.captures import render_turn

SPHERE = shapes.join_parts(shapes.build_ball())


@pytest.fixture(scope="module")
def views():
    return render_turn(np.arange(0, 360, 30), mesh=SPHERE)


def test_measure_fit_reports_area_ratio_of_smaller_sphere(views):
    distance = np.linalg.norm(views[0].camera.position)
    expected = 0.8**2 * (distance**2 - 1) / (distance**2 - 0.8**2)
    assert measure_fit(shapes.join_parts(shapes.build_ball(0.8)), views).silhouette_iou == pytest.approx(
        expected, abs=0.01
    )


def test_check_fit_accepts_true_mesh(views):
    metrics = dict(check_fit(SPHERE, views, "").metrics)
    assert metrics["silhouette_iou"] > 0.99
    assert metrics["color_error"] < 0.03


@pytest.mark.parametrize(("radius", "warning_count"), [(1, 0), (0.94, 1)])
def test_check_fit_warns_of_loose_fit(views, radius, warning_count):
    assert len(check_fit(shapes.join_parts(shapes.build_ball(radius)), views, "").warnings) == warning_count


def test_check_fit_rejects_wrong_silhouettes(views):
    with pytest.raises(FitError, match=r"silhouette IoU 0\.6\d\)\. Too small\."):
        check_fit(shapes.join_parts(shapes.build_ball(0.8)), views, "Too small.")


def test_check_fit_rejects_wrong_colors_with_right_silhouettes(views):
    reversed_views = [replace(view, image=other.image) for view, other in zip(views, views[::-1], strict=True)]
    with pytest.raises(FitError, match="color error"):
        check_fit(SPHERE, reversed_views, "")


def test_check_fit_tolerates_exposure_changes(views):
    gains = [np.array([gain, gain, gain, 1]) for gain in (1, 0.7) * 6]
    exposed = [replace(view, image=np.uint8(view.image * gain)) for view, gain in zip(views, gains, strict=True)]
    assert measure_fit(SPHERE, exposed).is_conclusive


def test_measure_hull_fit_accepts_rod_seen_end_on():
    rod = shapes.join_parts(shapes.build_box((2, 0.1, 0.1)))
    views = [render_turn([azimuth], 5, size, mesh=rod)[0] for azimuth, size in ((0, 160), (84, 640))]
    assert measure_hull_fit(views).has_matching_silhouettes


def test_measure_fit_of_single_view_has_no_color_error(views):
    assert list(dict(measure_fit(SPHERE, views[:1]).metrics)) == ["silhouette_iou"]
