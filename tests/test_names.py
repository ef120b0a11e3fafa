from hypothesis import given
from hypothesis import strategies as st

from voicedetect.results.names import readable_name, readable_names


def record(chosen=(), mp3_kbps=None, **settings):
    nested = {
        "feature": {"name": "wsn", "T_ms": settings.pop("T", 250)},
        "augment": None,
        **settings,
    }
    return {
        "feature": "wsn",
        "model": "mlp",
        "settings": nested,
        "chosen": chosen,
        "mp3_kbps": mp3_kbps,
    }


def test_a_name_tells_what_was_chosen_and_what_sets_it_apart():
    assert readable_name(record()) == "wsn + mlp"
    assert (
        readable_name(record(["feature.T_ms"], 16, T=100.0))
        == "wsn + mlp, T = 100 ms, on MP3 at 16 kb/s"
    )
    augment = {"name": "channel", "copies": 1, "probability": 0.5}
    names = readable_names({"a": record(), "b": record(T=100), "c": record(augment=augment)})
    assert list(names.values()) == [
        "wsn + mlp, T = 250 ms",
        "wsn + mlp, T = 100 ms",
        "wsn + mlp, T = 250 ms, augment = channel",
    ]


def test_a_name_holds_no_local_path():
    assert "/home" not in readable_name(record(["encoder"], encoder="/home/me/model"))


@given(st.lists(st.tuples(st.sampled_from([100, 250]), st.integers(0, 2)), min_size=1, max_size=8))
def test_no_two_systems_share_a_name(choices):
    records = {str(at): record(T=T, seed=seed) for at, (T, seed) in enumerate(choices)}
    assert len(set(readable_names(records).values())) == len(choices)
