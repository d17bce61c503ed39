# A small machine, shared by the tests that fill a disk or delete with no sandbox to hold them.
version: "2.4"
services:
  small-machine:
    image: ${TEST_IMAGE}
    command: sleep infinity
    init: true
    network_mode: none
    working_dir: ${TEST_CHECKOUT}
    environment:
      PYTHONDONTWRITEBYTECODE: "1"
    tmpfs:
      - /small:size=16m,exec
    volumes:
      - ${TEST_CHECKOUT}:${TEST_CHECKOUT}:ro
      - ${TEST_PYTHON}:${TEST_PYTHON}:ro
      - ${TEST_VENV}:${TEST_VENV}:ro
