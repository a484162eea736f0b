#!/usr/bin/env bash
# Makes the samples anew, with ffmpeg and heif-enc. The tests need neither.
set -euo pipefail
cd "$(dirname "$0")"
draw() { ffmpeg -y -v error -f lavfi -i "$1:size=96x64:rate=2:duration=1" "${@:2}"; }

draw color=c=white -frames:v 1 -c:v libwebp white.webp
draw color=c=red -frames:v 1 -c:v libwebp red.webp
draw color=c=red -vf 'fade=out:0:1' -c:v libwebp_anim animated.webp
draw color=c=white -frames:v 1 wide.png
heif-enc wide.png -o wide.heic
heif-enc --avif wide.png -o wide.avif
rm wide.png
