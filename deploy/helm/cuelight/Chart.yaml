apiVersion: v2
name: cuelight
description: An event-driven policy trigger engine, as one engine or a cluster of three
version: 0.1.0
appVersion: 0.1.0
