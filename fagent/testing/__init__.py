"""Tests of agents: recordings, replay, asserts and property tests."""
