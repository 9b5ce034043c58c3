#!/bin/sh
# Restart your service here.
echo "restarting $CUELIGHT_NODE"
