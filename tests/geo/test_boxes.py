import json

import numpy as np
import shapely
from hypothesis import example, given
from hypothesis import strategies as st
from shapely.geometry import shape

from wakeline.geo.boxes import boxes_geojson

sizes = st.sampled_from([0.0, 1e-9]) | st.floats(0, 400)


@given(west=st.floats(-900, 900), south=st.floats(-90, 90), width=sizes, height=sizes)
@example(west=180.0, south=90.0, width=0.0, height=0.0)
@example(west=-180.0, south=-90.0, width=0.0, height=0.0)
@example(west=179.0, south=0.0, width=1.0, height=1.0)
@example(west=179.0, south=0.0, width=2.0, height=1.0)
def test_a_box_is_valid_tight_and_covers_its_corners(west, south, width, height):
    north = min(90, south + height)
    # The second box crosses 180 degrees, and must not change how the first is written.
    sides = np.array([[west, south, west + width, north], [170, 0, 190, 1]]).T
    text = boxes_geojson(*sides)[0].as_py()
    assert text == boxes_geojson(*sides[:, :1])[0].as_py()

    area = shape(json.loads(text))
    assert area.is_valid
    assert shapely.box(-180, -90, 180, 90).covers(area)
    assert all(part.exterior.is_ccw for part in shapely.get_parts(area))
    assert 0 < area.area <= (min(width, 360) + 3e-5) * (north - south + 3e-5)
    for lon in (west, west + width / 2, west + width):
        for lat in (south, north):
            same_places = [(lon + 360 * turns, lat) for turns in range(-4, 4)]
            assert area.distance(shapely.MultiPoint(same_places)) < 1e-9
