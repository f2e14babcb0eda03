// Register access over I2C that never hangs, and that frees a bus which a sensor is holding.
#pragma once
#include <Arduino.h>
#include <Wire.h>

namespace bus {

const uint32_t CLOCK_HZ = 400000;
const uint32_t TIMEOUT_US = 4000;
const uint8_t LONGEST_READ = 32;  // the size of Wire's buffer on AVR boards

inline void begin() {
  Wire.begin();
  Wire.setClock(CLOCK_HZ);
#ifdef ARDUINO_ARCH_AVR
  Wire.setWireTimeout(TIMEOUT_US, true);  // this core waits forever unless told otherwise
#endif
}

// Lines are pulled low or let go, never driven high: the sensors may be 3.3 V parts.
inline void setLine(uint8_t pin, bool high) {
  if (high) {
    pinMode(pin, INPUT_PULLUP);
  } else {
    digitalWrite(pin, LOW);
    pinMode(pin, OUTPUT);
  }
  delayMicroseconds(5);
}

// A sensor that was cut off in mid-byte holds SDA low until it is clocked to the byte's end.
// Returns whether both lines are free afterwards.
inline bool clear() {
  Wire.end();
  setLine(SDA, true);
  setLine(SCL, true);
  for (uint8_t pulse = 0; pulse < 9 && !digitalRead(SDA); pulse++) {
    setLine(SCL, false);
    setLine(SCL, true);
  }
  setLine(SDA, false);  // a start and a stop, which every sensor takes as the end of a transfer
  setLine(SDA, true);
  bool released = digitalRead(SDA) && digitalRead(SCL);
  begin();
  return released;
}

inline bool write(uint8_t address, uint8_t reg, uint8_t value) {
  Wire.beginTransmission(address);
  Wire.write(reg);
  Wire.write(value);
  return Wire.endTransmission() == 0;
}

inline bool read(uint8_t address, uint8_t reg, uint8_t *bytes, uint8_t count) {
  Wire.beginTransmission(address);
  Wire.write(reg);
  if (Wire.endTransmission(false) != 0 || Wire.requestFrom(address, count) != count) return false;
  for (uint8_t i = 0; i < count; i++) bytes[i] = Wire.read();
  return true;
}

// One register's value, or -1 if nothing answers.
inline int16_t read(uint8_t address, uint8_t reg) {
  uint8_t value;
  return read(address, reg, &value, 1) ? value : -1;
}

}  // namespace bus
