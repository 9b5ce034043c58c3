#!/bin/sh
# Such as: systemctl restart nginx
echo "restarting $CUELIGHT_NODE"
