#!/bin/sh
# Restart your service here. A non-zero exit is a failure.
echo "restarting $CUELIGHT_NODE"
