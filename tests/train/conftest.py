import pytest

from support import shapes


@pytest.fixture(scope="session")
def props_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("props")
    for index, mesh in enumerate([shapes.build_cup(), shapes.build_box((1, 2, 3)), shapes.build_ball(subdivisions=2)]):
        mesh.export(directory / f"{index}.glb")
    return directory
