//! Tuned CPU routines over slices and strides.
