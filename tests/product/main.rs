//! The two programs as users run them, against real servers. One binary keeps the build short.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test stops at its first surprise"
)]

#[path = "../support/mod.rs"]
mod support;

mod activities;
mod alerts;
mod ansible_projects;
mod api;
mod archives;
mod audit;
mod back_tests;
mod backlogs;
mod bad_input;
mod brakes;
mod channels;
mod cloud_events;
mod cluster;
mod cluster_keys;
mod crashes;
mod credentials;
mod damage;
mod dialects;
mod discovery;
mod doctor;
mod examples;
mod executions;
mod expressions;
mod first_steps;
mod fleets;
mod full_disks;
mod gateways;
mod guards;
mod habits;
mod handlers;
mod health;
mod hosts;
mod imports;
mod input_variables;
mod jetstream;
mod ladders;
mod layering;
mod library;
mod lifecycle;
mod load;
mod manual;
mod manual_commands;
mod monitoring;
mod nats_accounts;
mod operations;
mod operators;
mod ordering;
mod outbox;
mod own_monitoring;
mod playbooks;
mod policy_tests;
mod probes;
mod process_groups;
mod recipients;
mod reference;
mod releases;
mod reloads;
mod requests;
mod restores;
mod scaling;
mod secrets;
mod selections;
mod services;
mod serving;
mod sidecar;
mod sources;
mod spans;
mod spools;
mod standbys;
mod standing_down;
mod steering;
mod storm;
mod surface;
mod time;
mod tls;
mod tosca_2;
mod triggers;
mod typed_input;
mod updates;
mod upkeep;
mod validate;
mod values;
mod webhooks;
mod why;
mod workflows;
