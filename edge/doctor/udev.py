"""The udev rule that keeps ModemManager away from sensor boards."""

from collections.abc import Iterable

UDEV_RULE_PATH = "/etc/udev/rules.d/77-fieldelm.rules"

# By maker, and not every serial port, so that a cellular modem on the same Pi keeps working.
SENSOR_VENDORS = (
    "0403",  # FTDI
    "0483",  # STMicroelectronics
    "067b",  # Prolific
    "10c4",  # Silicon Labs
    "16c0",  # Teensy
    "1a86",  # WCH
    "1b4f",  # SparkFun
    "2341",  # Arduino
    "239a",  # Adafruit
    "2886",  # Seeed
    "2a03",  # Arduino.org
    "2e8a",  # Raspberry Pi
    "303a",  # Espressif
)


def udev_rule(other_vendors: Iterable[str] = ()) -> str:
    """The rule, as one line without its ending, for the usual USB vendor ids and any others."""
    vendors = "|".join(sorted({*SENSOR_VENDORS, *other_vendors}))
    return f'SUBSYSTEMS=="usb", ATTRS{{idVendor}}=="{vendors}", ENV{{ID_MM_DEVICE_IGNORE}}="1"'
