from tests.cluster.access import study
from tests.rig import write_files


def test_credentials_stay_behind_and_a_pod_of_any_user_reads_a_private_file(client_of, tmp_path):
    project = write_files(tmp_path / "project", {".env": "", "own/settings": "loss=1\n"})
    (project / "own").chmod(0o700)
    (project / "own/settings").chmod(0o400)
    client = client_of(pod_spec={"securityContext": {"runAsUser": 1234}})
    command = "ls -A; stat -c %a own own/settings; cat own/settings"
    applied = client.apply_study(study(command, run={"directory": str(project), "in_place": True}))
    assert any("stay behind: .env;" in each for each in applied.warnings)
    assert applied.study.wait().get_trial(1).logs().split() == ["own", "700", "400", "loss=1"]
