import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from wakeline.core.keyed import NO_SLOT, KeyedState
from wakeline.core.lines import Lines


@given(st.lists(st.lists(st.none() | st.text("aø\0", max_size=20), max_size=30), max_size=5))
def test_slots_are_those_of_a_dictionary(batches):
    state, model = KeyedState([("n", "i8")]), {}
    for keys in [*batches, [str(n) * (n % 9) for n in range(700)], *batches]:
        expected = [model.setdefault(key, len(model)) if key else NO_SLOT for key in keys]
        assert state.slots(pa.array(["x", *keys], pa.string())[1:]).tolist() == expected


@given(st.text("a\n", max_size=200).map(str.encode) | st.binary(max_size=200))
def test_lines_split_as_python_splits_them(data):
    expected = [line + b"\n" for line in data.split(b"\n")]
    expected[-1:] = filter(None, [expected[-1][:-1]])
    assert Lines.split(data).text.to_pylist() == expected
