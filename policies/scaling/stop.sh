#!/bin/sh
kill "$(cat "$CUELIGHT_INSTANCE_PATH/$CUELIGHT_NODE/pid")" 2>/dev/null || true
