import cv2
import numpy as np
import pytest

from leafid import BgrFrame, Identifier, LeafidError, SteadyIdentifier, YuvFrame
from leafid.inputs.frames import Box, RgbFrame
from leafid.model.following import Follower
from tests.helpers import SPECIES, name_of, new_leaf, on_desk, plain_desk


@pytest.fixture(scope="module")
def identifier(model):
    return Identifier(model)


def test_names_new_leaves(identifier):
    for species in SPECIES:
        result = identifier.identify(new_leaf(species))
        scores = [candidate.score for candidate in result.candidates]
        assert (result.label, len(result.box), len(scores)) == (name_of(species), 4, 5)
        assert scores == sorted(scores, reverse=True)
        assert 0.5 < sum(scores) < 1.001


@pytest.mark.parametrize("shade", [0, 128, 255])
def test_a_blank_frame_is_no_leaf_but_has_candidates(identifier, shade):
    result = identifier.identify(np.full((480, 640, 3), shade, np.uint8))
    assert (result.label, result.verdict, result.box, len(result.candidates)) == (None, "no leaf", None, 5)


def test_many_other_species_are_unknown(identifier):
    assert [identifier.identify(new_leaf(species)).verdict for species in range(50, 80)].count("unknown") >= 10


@pytest.mark.parametrize(
    "frame", [np.zeros((9, 9, 3)), np.zeros((9, 9), np.uint8), np.zeros((0, 9, 3), np.uint8), "a.jpg", None]
)
def test_other_things_than_frames_are_refused(identifier, frame):
    for use in (identifier.identify, BgrFrame):
        with pytest.raises(LeafidError, match="a frame must be"):
            use(frame)


@pytest.mark.parametrize("data", [None, "text", np.zeros(12, np.float64), np.zeros((12, 16), np.uint8)[:, ::2]])
def test_other_things_than_bytes_are_no_yuv_frame(data):
    with pytest.raises(LeafidError, match="must be bytes"):
        YuvFrame.from_nv21(data, 8, 8)


def test_layouts_of_the_same_pixels_agree(identifier):
    rgb = new_leaf(1)
    bgr = rgb[..., ::-1].copy()
    assert identifier.identify(BgrFrame(bgr)) == identifier.identify(bgr[..., ::-1]) == identifier.identify(rgb)


def planes(rgb):
    y, v, u = cv2.split(cv2.cvtColor(np.ascontiguousarray(rgb), cv2.COLOR_RGB2YCrCb))
    return y, *(cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for plane in (u, v))


def strided(plane, row_stride, pixel_stride):
    """As Android lays a plane out: padded with rubbish, but for the last row."""
    height, width = plane.shape
    rows = np.full((height, row_stride), 77, np.uint8)
    rows[:, : width * pixel_stride : pixel_stride] = plane
    return rows.tobytes()[: (height - 1) * row_stride + (width - 1) * pixel_stride + 1]


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("layout", ["nv21", "interleaved", "planar", "video range"])
def test_android_frames_equal_the_rgb_result(identifier, rotation, layout):
    upright = new_leaf(3)
    sensor = np.ascontiguousarray(np.rot90(upright, rotation // 90))
    (y, u, v), (height, width) = planes(sensor), sensor.shape[:2]
    if layout == "video range":
        y, chroma = np.split(cv2.cvtColor(sensor, cv2.COLOR_RGB2YUV_I420), [height])
        u, v = chroma.reshape(2, height // 2, width // 2)
    if layout in ("nv21", "video range"):
        frame = YuvFrame.from_nv21(
            y.tobytes() + np.dstack([v, u]).tobytes(), width, height, rotation=rotation, full_range=layout == "nv21"
        )
    else:
        step = 2 if layout == "interleaved" else 1
        buffers = strided(y, 896, 1), strided(u, 896, step), strided(v, 896, step)
        frame = YuvFrame(
            *buffers, width, height, y_row_stride=896, uv_row_stride=896, uv_pixel_stride=step, rotation=rotation
        )
    found, expected = identifier.identify(frame), identifier.identify(upright)
    assert np.abs(frame.crop(None, 64).astype(int) - cv2.resize(upright, (64, 64))).mean() < 1.5
    assert found.label == expected.label == name_of(3)
    assert np.array(found.box) == pytest.approx(np.array(expected.box), abs=4)


def test_a_short_yuv_buffer_is_refused():
    with pytest.raises(LeafidError, match="U plane has 10 bytes"):
        YuvFrame(bytes(64), bytes(10), bytes(16), 8, 8, y_row_stride=8, uv_row_stride=4, uv_pixel_stride=1)


def steady_answers(model, outputs):
    """Of a picture that trembles and flickers, so that each frame is looked at, and whose raw outputs are scripted."""
    identifier, frame, script = Identifier(model), new_leaf(0), iter(outputs)
    identifier.networks = [(identifier.networks[0][0], lambda _: np.pad(np.float32(next(script)), (0, 6)))]
    steady = SteadyIdentifier(identifier)
    frames = frame, np.roll(np.maximum(frame, 8) - 8, 3, axis=1)
    return [steady.identify(frames[number % 2]).label for number in range(len(outputs))]


def test_near_ties_and_single_slips_do_not_change_the_answer(model):
    assert set(steady_answers(model, [(0.6, 0.4), (0.35, 0.65)] * 10 + [(0.9, 0.1)] * 3 + [(0, 1), (0.9, 0.1)])) == {
        name_of(0)
    }


@pytest.mark.parametrize("new", [(0, 1), (0.49, 0.51)])
def test_a_new_answer_is_followed_within_five_frames(model, new):
    assert steady_answers(model, [(1, 0)] * 20 + [new] * 5)[-1] == name_of(1)


@pytest.mark.parametrize(
    ("places", "skipped"),
    [
        ([20, 40, 45, 70], [False, True, False, True]),
        ([20, 620, 20], [False, False, False]),
        ([300, 320, 325, 350], [False] * 4),
    ],
    ids=["at the rim", "another leaf each time", "in full view"],
)
def test_only_a_leaf_that_moves_across_the_edge_waits_to_be_named(places, skipped):
    follower, frame = Follower(), RgbFrame(plain_desk())
    assert [follower.skips(frame, Box.square((x, 240), 200), final=False) for x in places] == skipped


def test_a_cut_is_followed_at_once(identifier):
    steady = SteadyIdentifier(identifier)
    assert [steady.identify(new_leaf(species)).label for species in SPECIES] == list(map(name_of, SPECIES))


@pytest.mark.parametrize("method", ["identify", "identify_all"])
def test_an_unchanged_scene_is_seldom_looked_at_and_a_small_leaf_ends_that_at_once(model, method):
    identifier, random, passes = Identifier(model), np.random.default_rng(0), []
    predict, desk = identifier.predict, plain_desk()
    identifier.predict = lambda *given: passes.append(1) or predict(*given)
    look = getattr(SteadyIdentifier(identifier), method)
    for _ in range(100):
        look(desk + random.integers(0, 9, desk.shape, np.uint8))
    assert 5 <= len(passes) <= 8
    passes.clear()
    look(on_desk(desk, (0, 500, 80, (500, 100))))
    assert len(passes) == 1
