#!/bin/sh
exec curl --fail --silent --noproxy '*' --max-time 5 "http://127.0.0.1:${RHETOR_PORT:-8080}/health/ready"
