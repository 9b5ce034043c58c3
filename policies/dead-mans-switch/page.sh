#!/bin/sh
# Writes the alarm to a file. Call your pager here instead, with the run's id as its key.
echo "$CUELIGHT_NODE has gone silent ($CUELIGHT_RUN_ID)" >>"$CUELIGHT_INSTANCE_PATH/pages"
