#!/bin/sh
# Installs the system packages of one group that are missing, on Debian and Ubuntu.
# Elsewhere it looks for their programs and headers, and says what to install.
set -eu

# Each entry is a Debian package, and the program or header that shows it to be there.
case "$1" in
build) needs="gcc:cc libc6-dev:stdio.h libjpeg-dev:jpeglib.h" ;;
writers) needs="zip:zip unzip:unzip p7zip-full:7z libarchive-tools:bsdtar libjpeg-turbo-progs:cjpeg" ;;
servers) needs="openjdk-17-jdk-headless:javac maven:mvn krb5-kdc:krb5kdc krb5-admin-server:kadmin.local krb5-user:kinit util-linux:setpriv" ;;
arm) needs="gcc-aarch64-linux-gnu:aarch64-linux-gnu-gcc qemu-user:qemu-aarch64 mmdebstrap:mmdebstrap" ;;
*) echo "usage: $0 build|writers|servers|arm" >&2 && exit 2 ;;
esac

missing=""
for need in $needs; do
    case "${need#*:}" in
    *.h) printf '#include <stdio.h>\n#include <%s>\n' "${need#*:}" | cc -E - >/dev/null 2>&1 ;;
    *) PATH="$PATH:/usr/sbin" command -v "${need#*:}" >/dev/null ;;
    esac || missing="$missing ${need%:*}"
done
if [ "$1" = build ]; then
    has_headers='import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")'
    "${PYTHON:-python3}" -c "$has_headers" 2>/dev/null || missing="$missing python3-venv python3-dev"
fi
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "Install what your system has in place of these Debian packages, then run make again:$missing" >&2
    exit 1
fi
sudo=$([ "$(id -u)" = 0 ] || echo sudo)
$sudo apt-get update -qq
# Newer releases have only a later Java, which does as well.
apt-cache show openjdk-17-jdk-headless >/dev/null 2>&1 || missing=$(echo "$missing" | sed s/openjdk-17-jdk/default-jdk/)
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
