"""A whole NNI experiment, as a study. v1 and v2 are read alike, each key by its names in both."""

import json
import os
import re
from typing import Any

from tunery.integrations.converted import Converted, Origin, literal, name_by_place
from tunery.integrations.nni.algorithms import Tuner
from tunery.integrations.nni.section import Section
from tunery.integrations.nni.services import ServiceSections, TrainingService, read_service
from tunery.integrations.nni.space import NniSpace
from tunery.studyfile.yaml import Document

_METRIC = "default"
_MOST_DAYS = 36_500
_OF_NNIS_MANAGER = ("debug", "logLevel", "logCollection", "versionCheck", "nniManagerIp", "multiThread")
_MAY_DIFFER = ("command", "image", "resources", "env", "setup", "workdir")


def from_space(document: Document, folder: str) -> Converted:
    study = {"name": name_by_place(document, folder, "nni"), "objective": {"metric": _METRIC, "goal": "maximize"}}
    converted = Converted(study)
    NniSpace(document.data, Origin(document), converted)
    converted.warnings.append(
        f"a search space alone has no goal, budget or command, so the study maximizes `{_METRIC}` and clients run its "
        "trials; for the rest, give NNI's config file instead"
    )
    return converted


def from_config(document: Document, folder: str) -> Converted:
    config = Section(Origin(document), document.data)
    _refuse_other_kinds(config)
    tuner = Tuner(config)
    texts = {"description": config.text("description"), "owner": config.text("authorName")}
    converted = Converted({"name": config.text("experimentName") or name_by_place(document, folder, "nni")})
    converted.study |= {key: text for key, text in texts.items() if text and text != "default"}
    converted.study["objective"] = {"metric": _METRIC}
    converted.origins["name",] = config.at("experimentName")
    space = NniSpace(*_search_space(config, folder), converted)
    tuner.convert(space, converted)
    _budget(config, converted)
    run = _run(config, converted)
    env = {"NNI_CHECKPOINT_DIRECTORY": "{{ trial.output_dir }}"} if tuner.name == "pbt" else {}
    if space.paths:
        env["NNI_PARAMETER_PATHS"] = literal(json.dumps(space.paths, ensure_ascii=False))
    if env:
        run["env"] = run.get("env", {}) | env
    converted.study |= {"run": run | {"nni": True}, "metrics": {"source": "push"}}

    config.skip(*_OF_NNIS_MANAGER)
    if error := config.misspelling():
        raise error
    if dropped := list(config.dropped()):
        converted.warnings.append(f"dropped: {', '.join(f'`{key}`' for key in dropped)}")
    return converted


def _refuse_other_kinds(config: Section) -> None:
    trial = config.section("trial")
    if config.flag("useAnnotation"):
        raise config.at("useAnnotation").error(
            "annotations keep the search space in the code's comments, which tunery does not read; "
            "write it in a search-space file, and call nni.get_next_parameter()"
        )
    if config.flag("multiPhase"):
        raise config.at("multiPhase").error("a trial gets one set of parameters, so multi-phase cannot be kept")
    signs = [(trial, "nasMode"), (config, "executionEngine")]
    signs += [(config, "experimentType")] * (config.text("experimentType") not in (None, "hpo"))
    for section, key in signs:
        if section.get(key) is not None:
            raise section.at(key).error("this is neural architecture search (NAS), which has no ordinary search space")


def _search_space(config: Section, folder: str) -> tuple[Any, Origin]:
    names = ("searchSpaceFile", "searchSpacePath")
    inline, path = config.get("searchSpace"), config.text(*names)
    if inline is not None and path:
        raise config.at(*names).error("the config also has `searchSpace`; keep one")
    if inline is not None:
        return inline, config.at("searchSpace")
    if not path:
        raise config.misspelling(*names) or config.origin.error(
            "there is no search space; name its file in `searchSpaceFile`. A tuner that makes up its own cannot be kept"
        )
    whole = os.path.normpath(os.path.join(folder, os.path.expanduser(_path(path))))
    if not os.path.isfile(whole):
        raise config.at(*names).error(f"there is no file {whole}; the path starts at the config's folder")
    document = Document.read(whole)
    return document.data, Origin(document)


def _budget(config: Section, converted: Converted) -> None:
    trials, duration = ("maxTrialNumber", "maxTrialNum"), ("maxExperimentDuration", "maxExecDuration")
    given = {
        "max_trials": (config.count(*trials, least=1), config.at(*trials)),
        "parallel": (config.count("trialConcurrency", least=1) or 1, config.at("trialConcurrency")),
        "max_duration": (_duration(config, *duration), config.at(*duration)),
    }
    converted.study["budget"] = {key: value for key, (value, _) in given.items() if value is not None}
    converted.origins |= {("budget", key): origin for key, (_, origin) in given.items()}


def _duration(config: Section, *names: str) -> Any:
    value = config.get(*names)
    if not isinstance(value, str):
        return value
    days = re.fullmatch(r"([0-9]{5,20})d", value.lower())
    # v1 had no other way to say that there is no limit.
    return None if days and int(days[1]) > _MOST_DAYS else value.lower()


def _run(config: Section, converted: Converted) -> dict[str, Any]:
    services = _services(config, converted)
    runs = {name: _with_template(service.run, config, converted.warnings) for name, service in services.items()}
    first, *others = runs.values()
    run: dict[str, Any] = {"workers": list(runs)}
    run |= {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}
    run.setdefault("command", first["command"])
    for key in dict.fromkeys(key for own in runs.values() for key in own if key not in (*_MAY_DIFFER, *run)):
        name = next(name for name in runs if key in runs[name])
        run[key] = runs[name][key]
        converted.warnings.append(f"the training services differ in `{key}`; all use that of `{name}`")
    overrides = {
        name: {key: own[key] for key in _MAY_DIFFER if key in own and own[key] != run.get(key)}
        for name, own in runs.items()
    }
    if any(overrides.values()):
        run["overrides"] = {name: own for name, own in overrides.items() if own}
    if timeout := _duration(config, "maxTrialDuration"):
        run["timeout"] = timeout
        converted.warnings.append("a trial that runs past `maxTrialDuration` fails, where NNI stops it early")
    converted.origins["run", "timeout"] = config.at("maxTrialDuration")
    converted.origins["run", "directory"] = config.at("trialCodeDirectory", "trial")

    workers = {name: service.worker for name, service in services.items()}
    if workers != {"local": {"kind": "local"}}:
        converted.workers = workers
    if re.search(r'"\$?\{', json.dumps(workers)):
        converted.warnings.append("the workers' settings still hold placeholders, in braces; fill them in")
    if len(workers.get("local", {})) > 1:
        settings = json.dumps(workers["local"])
        converted.warnings.append(f"these settings hold only under `workers:` in config.yaml: local: {settings}")
    return run


def _services(config: Section, converted: Converted) -> dict[str, TrainingService]:
    """By the name of the worker."""
    if sections := config.sections("trainingService"):
        platforms = [(section.text("platform"), section) for section in sections]
    else:
        names = [config.text("trainingServicePlatform")]
        if names == ["hybrid"]:
            hybrid = config.section("hybridConfig")
            if not (isinstance(listed := hybrid.get("trainingServicePlatforms"), list) and listed):
                raise hybrid.at("trainingServicePlatforms").error("list the `trainingServicePlatforms` here")
            names = list(map(str, listed))
        if not names[0]:
            raise config.missing("trainingService")
        platforms = [(name, config.section(f"{name}Config")) for name in names]
    services: dict[str, TrainingService] = {}
    for platform, section in platforms:
        if not platform:
            raise section.missing("platform")
        section.skip(*_OF_NNIS_MANAGER)
        parallel = converted.study["budget"]["parallel"]
        source = ServiceSections(
            config, section, config.section("trial"), parallel, len(platforms) > 1, converted.warnings
        )
        service = read_service(platform, source)
        kind = service.worker["kind"]
        services[f"{kind}-{len(services) + 1}" if kind in services else kind] = service
    return services


def _with_template(run: dict[str, Any], config: Section, warnings: list[str]) -> dict[str, Any]:
    if not (command := run.get("command", "")).strip():
        raise config.section("trial").missing("command") if config.section("trial") else config.missing("trialCommand")
    if re.search(r"(^|\s)(\.\.?|[A-Za-z]:)\\|\w\\[\w\\-]+\.(py|exe|bat|ps1)\b", command):
        warnings.append("the command seems to hold a Windows path; it runs in sh, so write `/` in place of `\\`")
    own = run | {"command": literal(command), "directory": _path(run.get("directory", "."))}
    if re.search(r"(^|[\s;&|(])(source |\[\[ )|&>|<\(|<<<", command):
        own.setdefault("setup", ["true  # with a setup, the command runs in bash, as in NNI"])
    return own


def _path(path: str) -> str:
    return path.replace("\\", "/")
