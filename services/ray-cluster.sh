#!/bin/bash
# A Ray cluster for the service. Install the same Python, hint-adaptive and model packages on every node.
#
#   ray-cluster.sh token                  once; copy ~/.ray/auth_token to the same place on every node
#   ray-cluster.sh head HEAD_IP           on the first node
#   ray-cluster.sh worker HEAD_IP         on each other node, at any time
#   ray-cluster.sh serve HEAD_IP [...]    on the first node; further options go to `hint-adaptive serve`
#
# Whoever has Ray's token can run code on every node, and Ray's traffic is not encrypted: use a private
# network. Unlike the service's private Ray, a head started this way asks the cloud metadata address which
# cloud it is on.
#
# `token` is tested, and so is `serve --ray-address`, on two nodes of one machine. `head` and `worker` were
# not run.
set -eu

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
usage="usage: $0 token | head HEAD_IP | worker HEAD_IP | serve HEAD_IP [OPTION...]"
port=${RAY_PORT:-6379}

case ${1:-} in
token)
    umask 077
    mkdir -p ~/.ray
    [ -s ~/.ray/auth_token ] || python3 -c 'import secrets; print(secrets.token_hex(32))' >~/.ray/auth_token
    ;;
head)
    exec ray start --head --node-ip-address "${2:?$usage}" --port "$port" --include-dashboard false \
        --disable-usage-stats --block
    ;;
worker)
    exec ray start --address "${2:?$usage}:$port" --block
    ;;
serve)
    exec hint-adaptive serve --ray-address "${2:?$usage}:$port" "${@:3}"
    ;;
*)
    echo "$usage" >&2
    exit 2
    ;;
esac
