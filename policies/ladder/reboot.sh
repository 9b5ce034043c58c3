#!/bin/sh
# Such as: systemd-run --on-active=2 systemctl reboot
echo "rebooting $CUELIGHT_NODE"
