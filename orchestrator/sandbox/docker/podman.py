"""Uses Podman's own API where its copy of Docker's falls short.

Through Docker's, Podman 4 takes no GPU, gives a container the service's proxy variables, and
does not say that it is rootless.
"""

from collections.abc import Collection, Mapping
from typing import Any

_API = "v4.0.0/libpod"
_CPU_PERIOD = 100_000  # microseconds


def info(api: Any) -> dict[str, Any]:
    """The `host` part of `podman info`."""
    return dict(api._result(api._get(f"{api.base_url}/{_API}/info"), json=True)["host"])


def create_container(
    api: Any, image: str, options: Mapping[str, Any], to_relabel: Collection[str]
) -> None:
    """`options` are those of the Docker SDK. `to_relabel` has sources of bind mounts."""
    body = _specification(image, to_relabel, **options)
    api._raise_for_status(api._post_json(f"{api.base_url}/{_API}/containers/create", body))


def _specification(
    image: str,
    to_relabel: Collection[str],
    *,  # so that an option which is not translated is an error
    entrypoint: list[str],
    command: list[str],
    user: str,
    mounts: list[Any],
    network_mode: str,
    cap_drop: list[str],
    cap_add: list[str],
    security_opt: list[str],
    use_config_proxy: bool,
    name: str | None = None,
    hostname: str | None = None,
    working_dir: str = "/",
    init: bool = False,
    labels: dict[str, str] | None = None,
    nano_cpus: int | None = None,
    mem_limit: int | None = None,
    memswap_limit: int | None = None,
    shm_size: int | None = None,
    pids_limit: int | None = None,
    device_requests: Collection[Any] = (),
    healthcheck: dict[str, Any] | None = None,
    log_config: Any = None,
) -> dict[str, Any]:
    quota = round((nano_cpus or 0) / 1e9 * _CPU_PERIOD)
    limits = {
        "cpu": quota and {"quota": quota, "period": _CPU_PERIOD},
        "memory": mem_limit and {"limit": mem_limit, "swap": memswap_limit},
        "pids": pids_limit and {"limit": pids_limit},
    }
    binds = [mount for mount in mounts if mount["Type"] == "bind"]
    return {
        "image": image,
        "name": name,
        "hostname": hostname,
        "entrypoint": entrypoint,
        "command": command,
        "user": user,
        "work_dir": working_dir,
        "create_working_dir": True,
        "init": init,
        "labels": labels,
        "mounts": [_bind(mount, mount["Source"] in to_relabel) for mount in binds],
        "volumes": [_volume(mount) for mount in mounts if mount not in binds],
        # The default is a bridge, or whatever a rootless service has in its place.
        "netns": {"nsmode": "none" if network_mode == "none" else "default"},
        "cap_drop": cap_drop,
        "cap_add": cap_add,
        "no_new_privileges": "no-new-privileges" in security_opt,
        "httpproxy": use_config_proxy,
        "resource_limits": {kind: limit for kind, limit in limits.items() if limit},
        "shm_size": shm_size,
        "devices": [{"path": name} for each in device_requests for name in _cdi_names(each)],
        "healthconfig": healthcheck and {"Test": healthcheck["test"]},
        "log_configuration": log_config and {"driver": log_config.type},
        "stop_timeout": 0,  # so that a removal kills it, and does not first wait ten seconds
    }


def _bind(mount: Any, relabel: bool) -> dict[str, Any]:
    options = ["rbind", "ro" if mount["ReadOnly"] else "rw", *(["z"] if relabel else [])]
    places = {"source": mount["Source"], "destination": mount["Target"]}
    return {"type": "bind", "options": options, **places}


def _volume(mount: Any) -> dict[str, Any]:
    no_copy = ["nocopy"] if mount.get("VolumeOptions", {}).get("NoCopy") else []
    options = ["ro" if mount["ReadOnly"] else "rw", *no_copy]
    return {"Name": mount["Source"], "Dest": mount["Target"], "Options": options}


def _cdi_names(request: Any) -> list[str]:
    ids = request.device_ids or (["all"] if request.count < 0 else range(request.count))
    return [f"nvidia.com/gpu={each}" for each in ids]
