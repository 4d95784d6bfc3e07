#!/bin/sh
# As firstmate's: a lock folder, and a rename in the state folder that all tasks share.
record=$2/$3.busy-state
mkdir "$record.lock" && echo "$4" >"$record.tmp.$$" && mv "$record.tmp.$$" "$record" && rmdir "$record.lock"
