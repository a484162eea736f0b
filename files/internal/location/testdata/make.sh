#!/usr/bin/env bash
# Makes the samples anew, with exiftool, ffmpeg and heif-enc. The tests need none of them.
# Each has a position, which location_test.go knows by its marks, and a title that must stay.
set -euo pipefail
cd "$(dirname "$0")"
rm -f sample*
draw() { ffmpeg -v error -f lavfi -i testsrc=size=16x16:rate=2:duration=1 "$@"; }
tag() { exiftool -q -overwrite_original "$@"; }
xmp=(-XMP:GPSLatitude='48 51 30.1234 N' -XMP:GPSLongitude='2 17 40 E' -XMP:LocationCreatedSublocation=SECRET -XMP:Title=KEPT)
exif=(-GPS:GPSLatitude='48 51 30.1234' -GPS:GPSLatitudeRef=N -GPS:GPSMapDatum=SECRET -EXIF:Orientation#=6 -EXIF:Artist=KEPT)
place=+48.8583+002.2944/

for kind in jpg png webp tiff gif; do draw -frames:v 1 sample.$kind; done
heif-enc sample.png -o sample.heic
heif-enc --avif sample.png -o sample.avif
cp sample.jpg sample-extended.jpg
tag "${exif[@]}" "${xmp[@]}" sample.{jpg,webp,tiff,heic,avif}
tag -ExifByteOrder=II "${exif[@]}" "${xmp[@]}" sample.png
tag "${xmp[@]}" sample.gif
tag "${xmp[@]}" -XMP:GPSAreaInformation="$(yes SECRET | head -c 66000)" sample-extended.jpg

draw -c:v mpeg4 -metadata location=$place -metadata title=KEPT sample-loci.mp4
draw -c:v mpeg4 -metadata location=$place -metadata title=KEPT -movflags faststart sample-xyz.mov
draw -c:v mpeg4 -metadata com.apple.quicktime.location.ISO6709=$place -metadata title=KEPT -movflags use_metadata_tags+faststart sample-keys.mp4
draw -c:v mpeg4 sample-all.mov
draw -c:v mpeg4 sample-all.mp4
tag "${xmp[@]}" -{Keys,ItemList,UserData}:GPSCoordinates='48.8583, 2.2944' -Keys:LocationName=SECRET -Keys:Title=KEPT sample-all.{mov,mp4}
