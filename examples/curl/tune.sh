#!/bin/bash
# A tuning loop in curl and jq, for a manager started with `tunery serve`. Run it in this folder.
set -euo pipefail
token=${TUNERY_TOKEN:-$(cat "${TUNERY_HOME:-$HOME/.local/share/tunery}/token")}
call() { curl -sS "${TUNERY_URL:-http://127.0.0.1:6790}/v1/$1" -H @<(echo "Authorization: Bearer $token") -d @- |
    jq -c "if .error then .error | halt_error(1) else $2 end"; }
study=$(jq -Rs '{spec: .}' study.yaml | call CreateStudy .study.name)
while trial=$(call GetSuggestion '.trials[0]' <<< "{\"study\": $study, \"client_id\": \"curl\"}") || exit; [ "$trial" != null ]; do
    loss=$(jq '.parameters | (.x - 2) * (.x - 2) + .layers' <<< "$trial")    # your program goes here
    jq --argjson loss "$loss" '{study, trial: .number, run, metrics: {$loss}}' <<< "$trial" | call CompleteTrial .trial.parameters
done
call ListBestTrials '.trials[0] | {best: .number, metrics}' <<< "{\"study\": $study}"
