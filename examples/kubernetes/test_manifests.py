"""Holds the manifests to Kubernetes's schemas, to kvferry's options, and to each other."""

import copy
import re
from pathlib import Path

import pytest
import yaml
from kubernetes_validate import ValidationError, validate

HERE = Path(__file__).parent
# The oldest and the newest that docs/deployment.md names.
VERSIONS = ["1.25", "1.37"]
RESOURCES = {
    f"{resource['kind']}/{resource['metadata']['name']}": resource
    for path in sorted(HERE.glob("*.yaml"))
    for resource in yaml.safe_load_all(path.read_text())
}
PREFILL, DECODE = "StatefulSet/prefill", "Deployment/decode"


def pod(name):
    return RESOURCES[name]["spec"]["template"]


def container(resource):
    (only,) = resource["spec"]["template"]["spec"]["containers"]
    return only


def options(name):
    return {
        variable["name"].removeprefix("KVFERRY_").lower(): variable["value"]
        for variable in container(RESOURCES[name])["env"]
        if variable["name"].startswith("KVFERRY_")
    }


def port_of(address):
    return int(address.rpartition(":")[2])


def named_ports(name):
    return {port["name"]: port["containerPort"] for port in container(RESOURCES[name])["ports"]}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", RESOURCES)
def test_fits_the_schema(name, version):
    assert validate(RESOURCES[name], version, strict=True) == version


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    "mistake",
    [{"readynessProbe": {}}, {"env": [{"name": "KVFERRY_ENCRYPT", "value": True}]}],
    ids=["misspelt field", "wrong type"],
)
def test_the_schema_refuses_a_mistake(mistake, version):
    resource = copy.deepcopy(RESOURCES[PREFILL])
    container(resource).update(mistake)
    with pytest.raises(ValidationError):
        validate(resource, version, strict=True)


@pytest.mark.parametrize("name", [PREFILL, DECODE])
def test_every_variable_is_a_documented_option(name):
    page = (HERE / "../../docs/options.md").read_text()
    documented = set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE))
    assert options(name)
    assert options(name).keys() - documented == set()


@pytest.mark.parametrize("name", [PREFILL, DECODE])
def test_the_probes_ask_the_metrics_port(name):
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        port = container(RESOURCES[name])[probe]["httpGet"]["port"]
        assert named_ports(name)[port] == port_of(options(name)["metrics_listen"])


@pytest.mark.parametrize("name", [PREFILL, DECODE])
def test_the_secret_file_is_in_a_mount_that_gets_updates(name):
    (mount,) = container(RESOURCES[name])["volumeMounts"]
    assert Path(options(name)["secret_file"]).parent == Path(mount["mountPath"])
    assert "subPath" not in mount


def test_decode_can_reach_a_draining_prefill():
    listen = port_of(options(PREFILL)["listen"])
    assert port_of(options(PREFILL)["advertise"]) == listen

    service = RESOURCES["Service/prefill"]["spec"]
    assert service["selector"] == pod(PREFILL)["metadata"]["labels"]
    assert service["publishNotReadyAddresses"]
    assert [named_ports(PREFILL)[port["targetPort"]] for port in service["ports"]] == [listen]

    policy = RESOURCES["NetworkPolicy/kvferry"]["spec"]
    assert policy["podSelector"]["matchLabels"] == pod(PREFILL)["metadata"]["labels"]
    assert policy["ingress"] == [
        {
            "from": [{"podSelector": {"matchLabels": pod(DECODE)["metadata"]["labels"]}}],
            "ports": [{"protocol": "TCP", "port": listen}],
        }
    ]
