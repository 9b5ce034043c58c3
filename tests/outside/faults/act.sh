#!/bin/sh
# The machine's uptime is one clock for all the containers, and no fault moves it.
note() {
    read -r now _ </proc/uptime
    echo "$1 $now $CUELIGHT_EVENT $CUELIGHT_NODE $CUELIGHT_RUN_ID $CUELIGHT_ATTEMPT $CUELIGHT_EPOCH" >>/shared/acts
}
note began
sleep 0.15
note ended
