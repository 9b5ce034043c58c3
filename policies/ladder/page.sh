#!/bin/sh
# Call your pager here.
echo "$CUELIGHT_NODE needs a person: ${why:?}"
