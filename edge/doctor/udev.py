from edge.doctor.system import UDEV_RULE_PATH as UDEV_RULE_PATH
from edge.doctor.system import udev_rule as udev_rule
