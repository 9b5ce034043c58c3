#!/bin/sh
# Stands where the real work would go.
echo "$CUELIGHT_OPERATION on $CUELIGHT_NODE ${nodes:-}"
