#!/bin/sh
# Put your own command here.
echo "start $CUELIGHT_NODE"
