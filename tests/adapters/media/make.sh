#!/bin/sh
# Makes the files beside it with ffmpeg: silence, a tone, a black picture and a test card.
set -e
cd "$(dirname "$0")"
make() { ffmpeg -nostdin -v error -y -f lavfi -i "$@"; }
sound() { make anullsrc=r=8000:cl=mono -t 3 "$@"; }
video() { make color=s=16x16:r=2 -t 3 "$@"; }

make anullsrc=r=24000:cl=mono -t 3 -b:a 8k constant.mp3
make sine=r=24000 -t 3 -q:a 9 variable.mp3
sound -metadata_header_padding 0 sound.flac
sound -c:a libvorbis sound.ogg
sound -b:a 6k sound.opus
sound -b:a 6k other.opus
sound sound.m4a
sound -frag_duration 1000000 fragmented.m4a
sound -write_id3v2 1 raw.aac
make anullsrc=r=500:cl=mono -t 3 -c:a pcm_mulaw -f wav - >streamed.wav
make anullsrc=r=500:cl=mono -t 3 -c:a pcm_s8 -f aiff - >streamed.aiff
video video.mp4
video video.mov
video video.webm
for kind in png jpg gif webp; do make testsrc=s=34x18 -frames:v 1 "card.$kind"; done
