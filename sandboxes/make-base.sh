#!/bin/sh
# Makes a base image from Debian's packages, for machines that reach no image registry.
# The default sandbox is built on orchestrate-base whenever that image exists.
#
# usage: make-base.sh [TAG]
set -eu
tag=${1:-orchestrate-base}

if ! command -v mmdebstrap >/dev/null; then
    echo "make-base.sh needs mmdebstrap: apt-get install mmdebstrap" >&2
    exit 1
fi

# Through a file, not a pipe: a failed bootstrap must not be imported as an image.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mmdebstrap --quiet --variant=apt --include=python3,python3-pip,git,procps,ca-certificates \
    bookworm "$work/base.tar" || {
    [ "$(id -u)" = 0 ] || echo "make-base.sh may need root here: sudo sh $0 $tag" >&2
    exit 1
}
docker import --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
    "$work/base.tar" "$tag"
