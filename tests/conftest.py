import pytest

from tests import images


@pytest.fixture(scope="session")
def docker_client():
    return images.client()


@pytest.fixture(scope="session")
def debian_image(docker_client):
    return images.debian(docker_client)


@pytest.fixture(scope="session")
def busybox_image(docker_client):
    return images.busybox(docker_client)
