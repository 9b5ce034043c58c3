#!/bin/sh
# Put your own command here.
echo "stop $CUELIGHT_NODE"
