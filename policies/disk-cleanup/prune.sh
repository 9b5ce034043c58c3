#!/bin/sh
# Deletes compressed logs that are older than keep_days, and reports the space that is free then.
set -eu
find "${folder:?}" -xdev -type f -name '*.gz' -mtime "+${keep_days:?}" -print -delete
df -Pk "$folder" | awk 'NR == 2 { print "free=" $4 " KiB" }' >"$CUELIGHT_OUTPUTS"
