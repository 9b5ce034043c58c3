#!/bin/sh
# Such as: systemctl reload nginx
echo "reloading $CUELIGHT_NODE"
