#!/bin/sh
# What every runtime image needs: certificates for the hub, curl for the health check, and a user.
set -eu
apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates curl
rm -rf /var/lib/apt/lists/*
groupadd --gid 10001 rhetor
useradd --uid 10001 --gid 10001 --home-dir /models --shell /usr/sbin/nologin rhetor
install --directory --owner rhetor --group rhetor /models
