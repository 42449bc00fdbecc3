import io
from dataclasses import make_dataclass

import numpy as np
import pytest

from actr.core.errors import ActrError
from actr.core.io.serialization import describe_schema, deserialize_record, serialize_record
from actr.core.io.sources import InputFile, Source
from actr.core.jobs import Job, Settings
from actr.core.planning.plans import plan_mesh
from actr.core.rpc import messages
from support import shapes

JOB = Job(Source("picture", (InputFile("é.png", b"\x00abc\x00"),)), Settings(elevation=3))


def test_records_round_trip():
    assert messages.read_request(serialize_record(JOB)) == JOB
    mesh = shapes.join_parts(shapes.build_box())
    plan = plan_mesh(mesh)
    result = messages.read_reply(
        serialize_record(messages.JobReply((("a", "b"),), plan=plan, cameras=tuple(plan.orbit.cameras()), mesh=mesh))
    )
    assert (result.provenance, result.visibility, result.mesh.uv) == ((("a", "b"),), None, None)
    assert np.array_equal(result.plan.blocks.centers, plan.blocks.centers)
    assert result.cameras[7].focal == plan.orbit.cameras()[7].focal


@pytest.mark.parametrize(
    "change",
    [
        {"class": "Failed"},
        {"goal": 3},
        {"path": "/etc"},
        {"settings.faces": 1.5},
        {"source.uploads.length": 10**12},
        {"goal": np.array([{}])},
    ],
)
def test_record_with_wrong_schema_is_rejected(change):
    data = io.BytesIO()
    np.savez(data, **dict(np.load(io.BytesIO(serialize_record(JOB)))) | change)
    with pytest.raises(ActrError):
        messages.read_request(data.getvalue())


def test_compressed_record_is_rejected():
    data = io.BytesIO()
    np.savez_compressed(
        data, **dict(np.load(io.BytesIO(serialize_record(JOB)))) | {"source.uploads.0.data": np.zeros(10**7, np.uint8)}
    )
    with pytest.raises(ActrError, match="compressed"):
        deserialize_record(data.getvalue(), Job)


def test_damaged_record_gives_same_job_or_actr_error():
    rng, serialized, error_count = np.random.default_rng(0), serialize_record(JOB), 0
    for _ in range(300):
        data = bytearray(serialized if rng.random() < 0.8 else serialized[: rng.integers(1, len(serialized))])
        data[rng.integers(len(data))] = rng.integers(256)
        try:
            assert deserialize_record(bytes(data), Job).source == JOB.source
        except ActrError:
            error_count += 1
    assert error_count > 150


@pytest.mark.parametrize(
    "changed_field", [("size", int), ("count", float), ("count", int | None), ("count", tuple[int, ...])]
)
def test_schema_changes_with_any_nested_field(changed_field):
    def build_message_type(field):
        return make_dataclass("Outer", [("inner", tuple[make_dataclass("Inner", [field]), ...] | None)])

    original = describe_schema(build_message_type(("count", int)))
    assert original == describe_schema(build_message_type(("count", int)))
    assert original != describe_schema(build_message_type(changed_field))
