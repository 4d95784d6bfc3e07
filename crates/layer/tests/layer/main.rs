//! Layers, sound and hostile.

#![cfg(target_os = "linux")]
#![cfg(test)]

mod bench;
mod forms;
mod hostile;
