import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginscope.hardware.geometry import Geometry
from marginscope.simulator.window import Window


@given(st.floats(-360, 360), st.booleans(), st.tuples(st.floats(-2e4, 2e4), st.floats(-2e4, 2e4)))
def test_an_upright_pixel_lies_where_the_face_axes_say(rotation_deg, mirrored, stage_xy_um):
    geometry = Geometry(1.5, rotation_deg, mirrored)
    camera = Window(stage_xy_um, (4, 7), 1.5, rotation_deg, mirrored)
    upright = geometry.upright(np.arange(28, dtype=np.uint16).reshape(4, 7))
    assert upright.shape == geometry.upright_shape((4, 7))
    middle = (np.array(upright.shape) - 1) / 2
    for place, number in np.ndenumerate(upright):
        face_um = geometry.face_xy_um(stage_xy_um) + 1.5 * (place - middle)[::-1]
        seen_um = camera.xy_um(*divmod(int(number), 7))
        assert geometry.stage_xy_um(face_um) == pytest.approx(seen_um, abs=1e-6)
