#!/bin/sh
# The node is named NAMESPACE/NAME.
exec kubectl delete pod --namespace "${CUELIGHT_NODE%/*}" --wait=false -- "${CUELIGHT_NODE#*/}"
