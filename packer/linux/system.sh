#!/bin/bash
# Makes the disk that the installer runs on.
set -euo pipefail
build=$1 image=$2 helper=$3 work=$4 keyboard=$5
shift 5

mkdir -p "$work/helpers"
cp "$helper" "$work/helpers/helper"
BOOT=disk KEYBOARD=$keyboard bash "$build" "$image" "$work/helpers" "$work" "$@"
