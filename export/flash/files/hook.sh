#!/bin/sh
# Arms the unit that installs fieldelm. cloud-init passes "now"; firstrun.sh reboots instead.
payload=$(dirname "$0")

if [ ! -d /boot/firmware ]; then
    echo "FAILED: This system is older than Bookworm. Write a current 64-bit Raspberry Pi OS." \
        > "$payload/../fieldelm-result.txt"
    rm -r "$payload"
    exit 0
fi

install -m 644 "$payload/fieldelm-setup.service" /etc/systemd/system/
systemctl enable --no-reload fieldelm-setup.service
sync
if [ "$1" = now ]; then
    systemctl start --no-block fieldelm-setup.service
fi
