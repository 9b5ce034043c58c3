#!/bin/sh
[ -z "${pid:-}" ] || kill "$pid" || true
