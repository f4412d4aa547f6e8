#!/bin/sh
# Reads a process's id. When its input closes, it stops that process, its group and its descendants.
# The input closes however herdsim ends, even by SIGKILL.
read -r leader || exit 0
read -r _

family() {
    echo "$1"
    for child in $(pgrep -P "$1"); do family "$child"; done
}
targets="-$leader $(family "$leader")"

# Succeeds if any of them was still there.
signal() {
    status=1
    for target in $targets; do kill -s "$1" -- "$target" && status=0; done
    return $status
}

signal TERM
tenths=0
while signal 0; do
    if [ $tenths -eq 50 ]; then
        signal KILL
        break
    fi
    sleep 0.1
    tenths=$((tenths + 1))
done
