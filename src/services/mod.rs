//! The long-running parts. None of them uses another; `cli` joins them.

pub mod admin;
pub mod controllers;
pub mod doctor;
pub mod inspect;
pub mod listener;
pub mod tls;
pub mod webhook;
