import json

import pytest

from tunery.credentials import masked, texts_to_mask

RANDOM = "q7Lm2Xv9Rt4Kp8Zw3Nb6"
UUID = "11111111-2222-4333-8444-555555555555"
LOG = "step=1234 loss=0.1234 test_loss=1e-05 accuracy=true val_top1_accuracy=512 /home/jupyter1/x [tunery]"
PEM = f"-----BEGIN PRIVATE KEY-----\n{RANDOM * 3}\n{RANDOM[::-1]}\n-----END PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("name", "value", "hidden"),
    [
        *(
            (name, "made-up-value", "made-up-value")
            for name in ["HF_TOKEN", "WANDB_API_KEY", "PGPASSWORD", "db_pass", "NEW_TOKEN"]
        ),
        *(
            (name, RANDOM, RANDOM)
            for name in ["OPENAI_KEY", "HF_TOKEN_2", "SECRET_KEY_BASE", "AWS_ACCESS_KEY_ID", "GH_PAT", "MAX_TOKEN"]
        ),
        ("AWS_SECRET_ACCESS_KEY", f"/{RANDOM}/K7+x", RANDOM),
        *((name, "Summer2024!x", "Summer") for name in ["DB_PASSWORD_PROD", "PASSWORD_DB", "SSHPASS", "REDISCLI_AUTH"]),
        *((name, UUID, UUID) for name in ["OPENAI_KEY", "VAULT_SECRET_ID"]),
        ("DB_PASSWORD", "/hunter-2x", "hunter"),
        ("TARGET_KEY_PASSWORD", "hunter2", "hunter2"),
        ("DB_PASSWORD", "hunter\\2'\"é", "hunter"),
        ("MYSQL_PWD", "hunter2", "hunter2"),
        ("SLACK_WEBHOOK_URL", f"https://chat.invalid/T1/{RANDOM}", RANDOM),
        ("DATA", "postgresql://me:p%40ss-word@db.invalid/x", "p%40ss-word"),
        ("DATA", "postgresql://me:p@ss/wo:rd@db.invalid/x", "p@ss/wo:rd"),
        ("DATA", "abfs://me@corp.invalid:made-up-value@db.invalid", "made-up-value"),
        ("REPO", "git+https://me:made-up-value@git.invalid/x.git@main", "made-up-value"),
        ("CACHE", "redis://:made-up-value@db.invalid:6379", "made-up-value"),
        ("INDEXES", "https://a:made-up-one@a.invalid https://b:made-up-two@b.invalid", "made-up"),
        ("SENTRY_DSN", f"https://{RANDOM}@sentry.invalid/1", RANDOM),
        ("BLOBS", f"https://a.invalid/c?sv=1&sig={RANDOM}%3D", RANDOM),
        ("STORAGE", f"AccountName=me;AccountKey={RANDOM}==;Suffix=x", RANDOM),
        ("DSN", "host=db password=made-up-value", "made-up-value"),
        ("SETTINGS", json.dumps({"clientSecret": "made-up-value"}), "made-up-value"),
        ("HEADER", f"Authorization: Bearer {RANDOM}", RANDOM),
        ("MINE", f"hf_{RANDOM * 2}", RANDOM),
        ("DEPLOY", PEM, RANDOM),
    ],
)
def test_a_credential_is_masked_however_the_environment_is_printed(name, value, hidden):
    for printed in value, f"{name}={value}", repr({name: value}), json.dumps({name: value}):
        assert hidden not in masked(printed, {name: value})


@pytest.mark.parametrize(
    "variable",
    [
        "MAX_TOKENS=512",
        "MAX_NEW_TOKEN=1000000",
        "TOKENIZERS_PARALLELISM=false",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
        "USE_AUTH_TOKEN=True",
        "EOS_TOKEN=<|endoftext|>",
        "METRIC_KEY=val_top1_accuracy",
        "MONITOR_KEY=BinaryF1Score",
        "SORT_KEY=validationAccuracyTop5",
        "PASS_RATE=0.5",
        "TOKEN_LIMIT=4096",
        "PASSWORD_MIN_LENGTH=8",
        "BANDPASS=butterworth",
        "SSH_ASKPASS=/usr/bin/ask",
        "OLDPWD=/Work2/Run7",
        "SECOND_PASS=2",
        "FORWARD_PASS=training_loss",
        "TOKENIZER=bert-base-uncased",
        "HF_TOKEN_PATH=/home/me/token",
        "GOOGLE_APPLICATION_CREDENTIALS=/home/me/project-4f2a9c1b7d3e.json",
        "SSH_AUTH_SOCK=/tmp/ssh-Xq7Lm2Xv9Rt4/agent.1",
        "PWD=/Work2/Run7",
        "REPO=ssh://git@git.invalid:22/me/x@main",
        "GIT_AUTHOR_NAME=Somebody",
    ],
)
def test_a_setting_is_no_credential(variable):
    assert texts_to_mask(dict([variable.split("=")])) == ()


@pytest.mark.parametrize("password", ["1234", "test", "loss", "accuracy", "tunery", "jupyter1"])
def test_a_weak_password_is_masked_only_where_it_is_one(password):
    environ = {"DB_PASSWORD": password, "DATA": f"mysql://me:{password}@db.invalid", "HOME": "/home/jupyter1"}
    assert masked(LOG, environ) == LOG
    assert password not in masked(f"DB_PASSWORD={password} {environ}".replace(environ["HOME"], ""), environ)


@pytest.mark.parametrize(
    "variable",
    [
        "DB_PASS=739184620",
        "DB_PASS_PROD=1234",
        "PASSWORD_DB=512",
        "API_TOKEN=1234",
        "APP_SECRET=/hunter-2x",
        "SECRET_PROD=test_loss",
        "TOKEN_METRIC=val_top1_accuracy",
        "OPENAI_KEY=accuracy",
        "DB_PASS=a'\\é",
    ],
)
def test_what_may_be_a_credential_is_masked_beside_its_name_alone(variable):
    environ = dict([variable.split("=")])
    printed = variable, repr(environ), json.dumps(environ), json.dumps(environ, separators=(",", ":"))
    assert [masked(each, environ).strip("{}") for each in printed] == ["***"] * 4
    assert masked(LOG, environ) == LOG
