from fractions import Fraction

import av
import numpy as np
import pytest

from actr.capture import hdr
from actr.capture.frames import FrameSequence
from actr.capture.video import decode_video
from actr.core.errors import ActrError
from actr.core.io.sources import read_source
from actr.core.progress import discard_progress
from support.captures import write_video

CORNER_IMAGE = np.zeros((32, 64, 4), np.uint8)
CORNER_IMAGE[:8, :16] = 255
BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
"""From ITU-R BT.2087."""
SRGB_COLOR = np.array([190, 60, 40])
LINEAR_BT2020_COLOR = BT709_TO_BT2020 @ ((SRGB_COLOR / 255 + 0.055) / 1.055) ** 2.4


def decode_first_frame(path):
    return list(decode_video(read_source(path)[0].files[0]))[0].to_pixels(1000)  # noqa: RUF015


def encode_hlg(linear):
    scene = 0.265 * linear
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), 0.17883 * np.log(np.abs(12 * scene - 0.28467)) + 0.55991)


def encode_pq(linear):
    power = (linear * 203 / 10000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


@pytest.mark.parametrize(("transfer", "encode"), [(hdr.HLG_TRANSFER, encode_hlg), (hdr.PQ_TRANSFER, encode_pq)])
def test_decode_video_converts_hdr_to_srgb(tmp_path, transfer, encode):
    signal = np.full((32, 32, 3), encode(LINEAR_BT2020_COLOR) * 65535).astype(np.uint16)
    frame = av.VideoFrame.from_ndarray(signal, "rgb48le").reformat(format="yuv444p10le", dst_colorspace=9)
    with av.open(str(tmp_path / "hdr.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=32, height=32, pix_fmt="yuv444p10le")
        encoder = stream.codec_context
        encoder.color_trc, encoder.color_primaries, encoder.colorspace = transfer, hdr.BT2020_PRIMARIES, 9
        container.mux([*stream.encode(frame), *stream.encode()])
    assert decode_first_frame(tmp_path / "hdr.mkv")[16, 16] == pytest.approx([*SRGB_COLOR, 255], abs=3)


def test_convert_to_srgb_keeps_highlights_distinct():
    levels = hdr.convert_to_srgb(encode_pq(np.outer([0.8, 1, 1.3], np.ones(3))), hdr.PQ_TRANSFER, 9)[:, 0] * 255
    assert (np.diff(levels) > 3).all()


def test_decode_video_keeps_vp9_alpha(tmp_path):
    path = write_video(tmp_path / "alpha.webm", [CORNER_IMAGE] * 2, "libvpx-vp9", "yuva420p", backdrop=None)
    assert np.array_equal(decode_first_frame(path)[..., 3] > 127, CORNER_IMAGE[..., 3] > 127)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_decode_video_applies_display_matrix(tmp_path, degrees, is_mirrored):
    def configure(stream):
        stream.set_display_rotation(degrees, hflip=is_mirrored)

    path = write_video(tmp_path / "phone.mp4", [CORNER_IMAGE], backdrop=0, configure=configure)
    expected = np.rot90(CORNER_IMAGE, degrees // 90)[:, :: -1 if is_mirrored else 1]
    assert np.array_equal(decode_first_frame(path)[..., 0] > 127, expected[..., 0] > 127)


def test_decode_video_makes_pixels_square(tmp_path):
    def configure(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    path = write_video(tmp_path / "anamorphic.mp4", [CORNER_IMAGE], configure=configure)
    assert decode_first_frame(path).shape == (32, 96, 4)


def test_decode_video_rejects_playlist(tmp_path):
    other_path = write_video(tmp_path / "other.mp4", [CORNER_IMAGE] * 3)
    (tmp_path / "list.mp4").write_text(f"ffconcat version 1.0\nfile {other_path}\n")
    with pytest.raises(ActrError, match="not a readable"):
        decode_first_frame(tmp_path / "list.mp4")


def test_select_sharp_frames_skips_blurred_frames(tmp_path):
    sharp = np.random.default_rng(0).integers(0, 256, (32, 32, 4), np.uint8) | np.uint8([0, 0, 0, 255])
    images = [sharp if index % 4 == 1 else sharp // 4 + np.uint8([96, 96, 96, 192]) for index in range(144)]
    sequence = FrameSequence(read_source(write_video(tmp_path / "walk.mp4", images))[0], discard_progress)
    assert sequence.select_sharp_frames() == list(range(1, 144, 4))
